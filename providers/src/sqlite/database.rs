//! One connection: its transactions, its waits for the write lock, and its long polls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use duroxide::providers::ProviderError;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

/// How long a call waits for another connection's lock before it gives a retryable error.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const SCHEMA_VERSION: i64 = 1;

/// Milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub i64);

impl Time {
    /// Earlier than any clock, so that skew cannot hide what has no delay.
    pub const ALWAYS: Self = Self(0);

    pub fn now() -> Self {
        Self::ALWAYS.plus(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(Self::ALWAYS.plus(span).0))
    }

    pub fn after_delay(delay: Option<Duration>) -> Self {
        delay.map_or(Self::ALWAYS, |delay| Self::now().plus(delay))
    }

    fn remaining(self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(Self::now().0).try_into().unwrap_or(0))
    }
}

impl rusqlite::ToSql for Time {
    fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

#[derive(Debug)]
pub(super) enum Error {
    Sql(rusqlite::Error),
    /// Trying again cannot help.
    Refused(String),
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn dead_token() -> Self {
        Self::Refused("Invalid lock token: its lease has ended".to_owned())
    }

    fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Sql(error) => error.sqlite_error_code(),
            Self::Refused(_) => None,
        }
    }

    fn during(self, operation: &str) -> ProviderError {
        use ErrorCode::{DatabaseBusy, DatabaseLocked, DiskFull, OutOfMemory, SystemIoFailure};
        let passing =
            matches!(self.code(), Some(DatabaseBusy | DatabaseLocked | DiskFull | OutOfMemory | SystemIoFailure));
        match self {
            Self::Sql(error) if passing => ProviderError::retryable(operation, error.to_string()),
            Self::Sql(error) => ProviderError::permanent(operation, error.to_string()),
            Self::Refused(reason) => ProviderError::permanent(operation, reason),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(format!("Failed to deserialize or serialize a record: {error}"))
    }
}

/// Statements, prepared once for each connection.
pub(super) trait Statements {
    /// Returns the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;
    fn first<T>(&self, sql: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>;
    fn all<T>(&self, sql: &str, params: impl Params) -> Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>;
}

impl Statements for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(&self, sql: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        Ok(self.prepare_cached(sql)?.query_row(params, |row| T::try_from(row)).optional()?)
    }

    fn all<T>(&self, sql: &str, params: impl Params) -> Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let mut statement = self.prepare_cached(sql)?;
        let rows = statement.query_map(params, |row| T::try_from(row))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

/// Wake-ups shared by this process's connections to one file.
#[derive(Debug, Default)]
pub(super) struct Signals {
    /// An instance may have become ready.
    pub turns: Notify,
    /// A work item may have become ready.
    pub work: Notify,
    unlocked: Notify,
}

impl Signals {
    fn of(file: PathBuf) -> Arc<Self> {
        static FILES: Mutex<BTreeMap<PathBuf, Weak<Signals>>> = Mutex::new(BTreeMap::new());
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        files.retain(|_, signals| signals.strong_count() > 0);
        let entry = files.entry(file).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let signals = Arc::default();
            *entry = Arc::downgrade(&signals);
            signals
        })
    }
}

/// What one look at a queue found.
pub(super) enum FetchAttempt<T> {
    Found(T),
    /// Nothing until this time, if any, unless someone writes.
    Wait(Option<Time>),
}

/// Whether a commit waits for the disk.
#[derive(Debug, Clone, Copy)]
pub(super) enum Durability {
    PowerLoss,
    /// The file outlasts a power cut, without the commits since its last checkpoint.
    Checkpoints,
    ProcessCrash,
}

#[derive(Debug)]
pub(super) struct Database {
    connection: Mutex<Connection>,
    pub signals: Arc<Signals>,
}

impl Database {
    pub async fn open(path: &Path, durability: Durability) -> Result<Self, ProviderError> {
        let operation = format!("open {}", path.display());
        let connection = Connection::open(path)
            .and_then(|connection| {
                // SQLite's own wait would block the executor.
                connection.busy_timeout(Duration::ZERO)?;
                connection.set_prepared_statement_cache_capacity(64);
                Ok(connection)
            })
            .map_err(|error| Error::from(error).during(&operation))?;
        // A database in memory has no file, and no other connection to wake.
        let signals = path.canonicalize().map(Signals::of).unwrap_or_default();
        let database = Self { connection: Mutex::new(connection), signals };

        let version = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get(0));
        let found: i64 = database
            .read(&operation, |db| {
                db.execute_batch(match durability {
                    Durability::PowerLoss => "PRAGMA synchronous = FULL",
                    Durability::Checkpoints => "PRAGMA synchronous = NORMAL",
                    Durability::ProcessCrash => "PRAGMA synchronous = OFF",
                })?;
                Ok(version(db)?)
            })
            .await?;
        match found {
            SCHEMA_VERSION => {}
            0 => {
                database.read(&operation, |db| Ok(db.pragma_update(None, "journal_mode", "WAL")?)).await?;
                let create = |db: &Connection| match version(db)? {
                    0 => Ok(db.execute_batch(include_str!("schema.sql"))?),
                    _ => Ok(()),
                };
                database.write(&operation, create).await?;
            }
            other => {
                let reason = format!("the file has schema version {other}, not {SCHEMA_VERSION}");
                return Err(Error::Refused(reason).during(&operation));
            }
        }
        Ok(database)
    }

    /// Runs statements outside a transaction.
    pub async fn read<T>(&self, operation: &str, body: impl Fn(&Connection) -> Result<T>) -> Result<T, ProviderError> {
        self.when_unlocked(operation, |connection| body(connection)).await
    }

    /// Runs statements as one transaction, which holds the write lock from its start. So whatever `body`
    /// checks is still true when it commits.
    pub async fn write<T>(&self, operation: &str, body: impl Fn(&Connection) -> Result<T>) -> Result<T, ProviderError> {
        self.when_unlocked(operation, |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = body(&transaction);
            // An error drops the transaction, which rolls it back.
            let result = result.and_then(|value| {
                transaction.commit()?;
                Ok(value)
            });
            self.signals.unlocked.notify_waiters();
            result
        })
        .await
    }

    async fn when_unlocked<T>(
        &self,
        operation: &str,
        attempt: impl Fn(&mut Connection) -> Result<T>,
    ) -> Result<T, ProviderError> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(1);
        loop {
            let unlocked = self.signals.unlocked.notified();
            let result = attempt(&mut self.connection.lock().unwrap_or_else(PoisonError::into_inner));
            match result {
                Err(error) if error.code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < BUSY_TIMEOUT => {}
                result => return result.map_err(|error| error.during(operation)),
            }
            // A writer in another process, or one that crashed, sends no signal.
            let _ = timeout(pause, unlocked).await;
            pause = (pause * 4).min(Duration::from_secs(1));
        }
    }
}

/// Looks until something is found or `patience` runs out, sleeping in between.
pub(super) async fn long_poll<T, F>(
    changed: &Notify,
    patience: Duration,
    look: impl Fn() -> F,
) -> Result<Option<T>, ProviderError>
where
    F: Future<Output = Result<FetchAttempt<T>, ProviderError>>,
{
    let started = Instant::now();
    loop {
        // Made before looking, so that a change in between is not missed.
        let changed = changed.notified();
        let ready_at = match look().await? {
            FetchAttempt::Found(found) => return Ok(Some(found)),
            FetchAttempt::Wait(ready_at) => ready_at,
        };
        let left = patience.saturating_sub(started.elapsed());
        if left.is_zero() {
            return Ok(None);
        }
        let _ = timeout(ready_at.map_or(left, |time| time.remaining().min(left)), changed).await;
    }
}
