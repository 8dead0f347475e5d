//! The calls and replies that a history is made of.

use std::fmt;
use std::time::Duration;

/// One call on a queue. Messages, tokens and writes go by names of your choosing; the name of a message
/// or a write must be unique within a history.
#[derive(Debug, Clone)]
pub struct Call(pub(super) Kind);

#[derive(Debug, Clone)]
pub(super) enum Kind {
    Enqueue { message: String },
    Fetch { length: Duration, verb: &'static str },
    Renew { token: String, extension: Duration },
    Ack { token: String, writes: Vec<String>, sends: Vec<String> },
    Abandon { token: String, verb: &'static str },
}

impl Call {
    /// Adds a message to the queue.
    pub fn enqueue(message: impl Into<String>) -> Self {
        Self(Kind::Enqueue { message: message.into() })
    }

    /// Asks for messages, under a lease of this length.
    pub fn fetch(length: Duration) -> Self {
        Self(Kind::Fetch { length, verb: "fetch" })
    }

    /// A [`fetch`](Call::fetch), under the name that a lock has for it.
    pub fn acquire(length: Duration) -> Self {
        Self(Kind::Fetch { length, verb: "acquire" })
    }

    /// Asks that the lease last for at least `extension` from now.
    pub fn renew(token: impl Into<String>, extension: Duration) -> Self {
        Self(Kind::Renew { token: token.into(), extension })
    }

    /// Consumes the messages that were fetched with this token.
    pub fn ack(token: impl Into<String>) -> Self {
        Self::ack_with(token, Vec::new(), Vec::new())
    }

    /// An ack that also stores `writes` and enqueues the messages `sends`, all as one commit.
    pub fn ack_with(token: impl Into<String>, writes: Vec<String>, sends: Vec<String>) -> Self {
        Self(Kind::Ack { token: token.into(), writes, sends })
    }

    /// Gives up the lease, and leaves its messages queued.
    pub fn abandon(token: impl Into<String>) -> Self {
        Self(Kind::Abandon { token: token.into(), verb: "abandon" })
    }

    /// An [`abandon`](Call::abandon), under the name that a lock has for it.
    pub fn release(token: impl Into<String>) -> Self {
        Self(Kind::Abandon { token: token.into(), verb: "release" })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Kind {
    pub(super) fn token(&self) -> Option<&str> {
        match self {
            Self::Renew { token, .. } | Self::Ack { token, .. } | Self::Abandon { token, .. } => Some(token),
            Self::Enqueue { .. } | Self::Fetch { .. } => None,
        }
    }

    /// The messages that the call enqueues.
    pub(super) fn sends(&self) -> &[String] {
        match self {
            Self::Enqueue { message } => std::slice::from_ref(message),
            Self::Ack { sends, .. } => sends,
            _ => &[],
        }
    }

    /// Everything that an ack leaves behind.
    pub(super) fn effects(&self) -> Vec<&str> {
        match self {
            Self::Ack { writes, sends, .. } => writes.iter().chain(sends).map(String::as_str).collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enqueue { message } => write!(f, "enqueue({message})"),
            Self::Fetch { verb, .. } => f.write_str(verb),
            Self::Renew { token, extension } => write!(f, "renew({token}, {extension:?})"),
            Self::Ack { token, .. } => write!(f, "ack({token})"),
            Self::Abandon { token, verb } => write!(f, "{verb}({token})"),
        }
    }
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// A call other than a fetch succeeded.
    Done,
    /// A fetch succeeded; see [`Reply::leased`].
    #[non_exhaustive]
    Leased {
        /// What the lease covers: an instance, a partition, or the one message itself.
        key: String,
        /// What later calls present to prove ownership.
        token: String,
        /// The messages delivered.
        messages: Vec<String>,
    },
    /// A fetch found nothing.
    Empty,
    /// The queue answered with an error, permanent or retryable, and so claims to have changed nothing.
    Refused,
    /// No answer came. The call may have taken effect, may yet, or may never.
    Unknown,
}

impl Reply {
    /// A fetch was given `messages` and a lease on `key`.
    pub fn leased<M: Into<String>>(
        key: impl Into<String>,
        token: impl Into<String>,
        messages: impl IntoIterator<Item = M>,
    ) -> Self {
        Self::Leased { key: key.into(), token: token.into(), messages: messages.into_iter().map(Into::into).collect() }
    }

    /// A fetch was given one message, by a queue [without tokens](super::History::without_tokens).
    pub fn delivered(message: impl Into<String>) -> Self {
        let message = message.into();
        Self::leased(&message, &message, [&message])
    }
}
