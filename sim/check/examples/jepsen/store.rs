//! A model of one's own: values by key, which can be read, written, swapped and appended to.

use rerace_check::linearizable::{Model, Reply};

use crate::edn::Value;

pub struct Store;

/// A register's history has the one key `nil`.
#[derive(PartialEq)]
pub struct Call(pub Value, pub Action);

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Finds `nil` until the first write.
    Read,
    /// Finds the empty string until the first write.
    Get,
    Write(Value),
    Append(String),
    CompareAndSet(Value, Value),
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Call(Value::Nil, action) => action.fmt(f),
            Call(key, action) => write!(f, "{action:?} on {key:?}"),
        }
    }
}

impl Model for Store {
    type State = Value;
    type Call = Call;
    type Reply = Reply<Value>;

    fn start(&self) -> Value {
        Value::Nil
    }

    fn step(&self, held: &mut Value, Call(_, action): &Call) -> Reply<Value> {
        match (action, &mut *held) {
            (Action::Get, Value::Nil) => return Reply::Value(Value::Text(String::new())),
            (Action::Read | Action::Get, _) => return Reply::Value(held.clone()),
            (Action::CompareAndSet(expected, _), held) if expected != held => return Reply::Refused,
            (Action::Write(new) | Action::CompareAndSet(_, new), _) => *held = new.clone(),
            (Action::Append(more), Value::Text(text)) => text.push_str(more),
            (Action::Append(more), Value::Nil) => *held = Value::Text(more.clone()),
            (Action::Append(_), _) => return Reply::Refused,
        }
        Reply::Done
    }

    fn key(&self, Call(key, _): &Call) -> Option<String> {
        Some(format!("{key:?}"))
    }

    fn only_reads(&self, Call(_, action): &Call, reply: Option<&Reply<Value>>) -> bool {
        matches!(action, Action::Read | Action::Get) || reply == Some(&Reply::Refused)
    }
}
