//! Numbering and closing the current process's open files.

use super::{Pid, RLIMIT_NOFILE};
use crate::kernel::fd::{Fd, Nature, Source, TableId};
use crate::kernel::{Errno, FileId, Kernel, Result};

impl Kernel {
    #[inline(always)]
    fn table(&self) -> TableId {
        self.file_table.table_of(self.threads.current())
    }

    #[inline(always)]
    pub fn file_of(&self, fd: Fd) -> Result<FileId> {
        self.file_table.file_of(self.table(), fd)
    }

    /// The first number that the process may not use.
    pub fn descriptor_limit(&mut self) -> Fd {
        self.resources().limits[RLIMIT_NOFILE][0].min(Fd::MAX as u64) as Fd
    }

    /// Fails unless so many more files can be numbered.
    pub fn check_free_descriptors(&mut self, count: usize) -> Result<()> {
        let last = (0..count).fold(-1, |last, _| self.file_table.first_free(self.table(), last + 1));
        if last < self.descriptor_limit() { Ok(()) } else { Err(Errno::MFILE) }
    }

    /// Gives an open file the lowest free number from `least` up.
    pub fn duplicate(&mut self, file: FileId, least: Fd, closes_on_exec: bool) -> Result<Fd> {
        let fd = self.file_table.first_free(self.table(), least);
        if fd >= self.descriptor_limit() {
            return Err(Errno::MFILE);
        }
        self.file_table.occupy(self.table(), fd, file, closes_on_exec);
        Ok(fd)
    }

    /// Gives a file that has just been opened its first number, or closes it.
    pub fn install(&mut self, file: FileId, closes_on_exec: bool) -> Result<Fd> {
        self.duplicate(file, 0, closes_on_exec).inspect_err(|_| self.discard(file))
    }

    /// The same for two, which both get a number or neither does.
    pub fn install_pair(&mut self, files: [FileId; 2], closes_on_exec: bool) -> Result<[Fd; 2]> {
        self.check_free_descriptors(2).inspect_err(|_| files.into_iter().for_each(|file| self.discard(file)))?;
        Ok([self.install(files[0], closes_on_exec)?, self.install(files[1], closes_on_exec)?])
    }

    /// `dup3`, of two numbers that differ.
    pub fn duplicate_to(&mut self, fd: Fd, target: Fd, closes_on_exec: bool) -> Result<Fd> {
        let file = self.file_of(fd)?;
        if !(0..self.descriptor_limit()).contains(&target) {
            return Err(Errno::BADF);
        }
        let _was_free = self.close(target);
        self.file_table.occupy(self.table(), target, file, closes_on_exec);
        Ok(target)
    }

    pub fn closes_on_exec(&mut self, fd: Fd) -> Result<&mut bool> {
        self.file_table.closes_on_exec(self.table(), fd)
    }

    /// The current process's.
    pub fn open_descriptors(&self) -> Vec<Fd> {
        self.file_table.descriptors(self.table()).map(|(fd, _)| fd).collect()
    }

    pub(super) fn close_on_exec(&mut self) {
        for fd in self.open_descriptors() {
            if self.closes_on_exec(fd).is_ok_and(|closes| *closes) {
                self.close(fd).expect("the descriptor has just been listed");
            }
        }
    }

    pub fn close(&mut self, fd: Fd) -> Result<()> {
        self.close_in(self.table(), fd, Kernel::process_id)
    }

    pub(super) fn close_in(&mut self, table: TableId, fd: Fd, process: impl FnOnce(&Kernel) -> Pid) -> Result<()> {
        let (file, was_last) = self.file_table.vacate(table, fd)?;
        if let Some(inode) = self.behind(file).inode().filter(|_| !self.file_table.is_only_a_path(file)) {
            self.release_locks_at_close(inode, process);
        }
        if was_last {
            self.discard(file);
        }
        Ok(())
    }

    /// Closes a file that has no descriptor.
    pub fn discard(&mut self, file: FileId) {
        self.file_table.forget_in_epolls(file);
        match self.file_table.nature(file) {
            Ok(Nature::Socket) => self.network().close(file),
            Ok(Nature::Source(Source::Watches)) => self.close_watcher(file),
            Ok(Nature::Source(Source::Signals)) => drop(self.processes.readers.remove(&file)),
            Ok(Nature::Source(Source::Process)) => drop(self.processes.children.handles.remove(&file)),
            _ => self.close_opened(file),
        }
        self.files().remove(file);
        let lost = self.net.undeliverable_files();
        self.let_go(lost);
    }

    /// Closes those of the files, which a message carried, that nothing else keeps open.
    pub(in crate::kernel) fn let_go(&mut self, files: Vec<FileId>) {
        for file in files {
            if self.file_table.let_go(file) {
                self.discard(file);
            }
        }
    }
}
