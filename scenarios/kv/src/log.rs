//! What OmniPaxos keeps across a crash: a log with one line of JSON for each atomic write, which is never compacted,
//! and a file with its latest promise.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use omnipaxos::ballot_leader_election::Ballot;
use omnipaxos::storage::{NoSnapshot, StopSign, Storage, StorageOp, StorageResult};
use serde::{Deserialize, Serialize};

use crate::flaw::Flaw;
use crate::wire::Command;

#[derive(Serialize, Deserialize)]
enum Record {
    /// Entries, and the length that the log is first cut to.
    Append(Vec<Command>, Option<usize>),
    Promise(Ballot),
    Accepted(Ballot),
    Decided(usize),
}

pub struct Log {
    folder: &'static Path,
    flaw: Option<Flaw>,
    file: File,
    entries: Vec<Command>,
    promise: Option<Ballot>,
    accepted: Option<Ballot>,
    decided: usize,
}

impl Log {
    pub fn open(folder: &'static Path, flaw: Option<Flaw>) -> anyhow::Result<Log> {
        let mut file = File::options().read(true).append(true).create(true).open(folder.join("log"))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut log = Log { folder, flaw, file, entries: Vec::new(), promise: None, accepted: None, decided: 0 };
        // The line that was being written at a power cut may lack its end, or have zeros in it.
        let mut length = 0;
        for line in
            bytes.split_inclusive(|&byte| byte == b'\n').take_while(|it| it.ends_with(b"\n") && !it.contains(&0))
        {
            log.apply(serde_json::from_slice(line)?);
            length += line.len() as u64;
        }
        log.file.set_len(length)?;
        log.sync()?;
        if fs::exists(folder.join("promise"))? {
            log.promise = log.promise.max(serde_json::from_slice(&fs::read(folder.join("promise"))?)?);
        }
        Ok(log)
    }

    fn sync(&self) -> io::Result<()> {
        if self.flaw == Some(Flaw::NoFsync) { Ok(()) } else { self.file.sync_data() }
    }

    fn save_promise(&self) -> io::Result<()> {
        let path = self.folder.join("promise");
        let written = if self.flaw == Some(Flaw::Truncate) { path.clone() } else { path.with_extension("new") };
        let mut file = File::create(&written)?;
        file.write_all(&serde_json::to_vec(&self.promise)?)?;
        file.sync_all()?;
        fs::rename(written, path)?;
        File::open(self.folder)?.sync_all()
    }

    fn apply(&mut self, records: Vec<Record>) {
        for record in records {
            match record {
                Record::Append(entries, length) => {
                    self.entries.truncate(length.unwrap_or(usize::MAX));
                    self.entries.extend(entries);
                }
                Record::Promise(ballot) => self.promise = Some(ballot),
                Record::Accepted(ballot) => self.accepted = Some(ballot),
                Record::Decided(length) => self.decided = length,
            }
        }
    }

    fn commit(&mut self, records: Vec<Record>) -> StorageResult<()> {
        self.file.write_all((serde_json::to_string(&records)? + "\n").as_bytes())?;
        self.sync()?;
        let promised = self.promise;
        self.apply(records);
        Ok(if self.promise == promised { Ok(()) } else { self.save_promise() }?)
    }
}

impl Storage<Command> for Log {
    fn write_atomically(&mut self, operations: Vec<StorageOp<Command>>) -> StorageResult<()> {
        let record = |operation| match operation {
            StorageOp::AppendEntry(entry) => Some(Record::Append(vec![entry], None)),
            StorageOp::AppendEntries(entries) => Some(Record::Append(entries, None)),
            StorageOp::AppendOnPrefix(length, entries) => Some(Record::Append(entries, Some(length))),
            StorageOp::SetPromise(ballot) => Some(Record::Promise(ballot)),
            StorageOp::SetAcceptedRound(ballot) => Some(Record::Accepted(ballot)),
            StorageOp::SetDecidedIndex(length) => Some(Record::Decided(length)),
            _ => None,
        };
        self.commit(operations.into_iter().filter_map(record).collect())
    }

    fn append_entry(&mut self, entry: Command) -> StorageResult<()> {
        self.append_entries(vec![entry])
    }

    fn append_entries(&mut self, entries: Vec<Command>) -> StorageResult<()> {
        self.commit(vec![Record::Append(entries, None)])
    }

    fn append_on_prefix(&mut self, length: usize, entries: Vec<Command>) -> StorageResult<()> {
        self.commit(vec![Record::Append(entries, Some(length))])
    }

    fn set_promise(&mut self, ballot: Ballot) -> StorageResult<()> {
        self.commit(vec![Record::Promise(ballot)])
    }

    fn get_promise(&self) -> StorageResult<Option<Ballot>> {
        Ok(self.promise)
    }

    fn set_accepted_round(&mut self, ballot: Ballot) -> StorageResult<()> {
        self.commit(vec![Record::Accepted(ballot)])
    }

    fn get_accepted_round(&self) -> StorageResult<Option<Ballot>> {
        Ok(self.accepted)
    }

    fn set_decided_idx(&mut self, length: usize) -> StorageResult<()> {
        self.commit(vec![Record::Decided(length)])
    }

    fn get_decided_idx(&self) -> StorageResult<usize> {
        Ok(self.decided)
    }

    fn get_entries(&self, from: usize, to: usize) -> StorageResult<Vec<Command>> {
        Ok(self.entries.get(from..to).unwrap_or_default().to_vec())
    }

    fn get_suffix(&self, from: usize) -> StorageResult<Vec<Command>> {
        self.get_entries(from, self.entries.len())
    }

    fn get_log_len(&self) -> StorageResult<usize> {
        Ok(self.entries.len())
    }

    // The store never changes its servers, trims its log or takes a snapshot.

    fn set_stopsign(&mut self, _: Option<StopSign>) -> StorageResult<()> {
        Ok(())
    }

    fn get_stopsign(&self) -> StorageResult<Option<StopSign>> {
        Ok(None)
    }

    fn trim(&mut self, _: usize) -> StorageResult<()> {
        Ok(())
    }

    fn set_compacted_idx(&mut self, _: usize) -> StorageResult<()> {
        Ok(())
    }

    fn get_compacted_idx(&self) -> StorageResult<usize> {
        Ok(0)
    }

    fn set_snapshot(&mut self, _: Option<NoSnapshot>) -> StorageResult<()> {
        Ok(())
    }

    fn get_snapshot(&self) -> StorageResult<Option<NoSnapshot>> {
        Ok(None)
    }
}
