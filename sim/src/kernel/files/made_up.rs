//! The files that would describe the real machine and its processes: `/proc`, `/sys`, `/dev` and the resolver's.
//!
//! A run finds in those folders only what is made up here. Each such file is known by its path.

use std::fmt::Write;

use super::flags::S_ISVTX;
use super::inode::{Body, Entry, Folder, Inode, Origin};
use super::walk::{Found, Target};
use super::{InodeId, Kind};
use crate::kernel::Kernel;
use crate::kernel::fd::{Nature, Special};
use crate::kernel::net::ipv4_of;
use crate::kernel::process::{Listing, Pid};

/// What a run is told that its machine has.
pub(crate) const PROCESSORS: u8 = 4;
pub(crate) const MEMORY: u64 = 16 << 30;

pub(super) enum MadeUp {
    Absent,
    Folder,
    Temporary,
    Text(Text),
    Link(Target),
    Device(Option<Special>),
}

#[derive(Clone, Copy)]
pub(super) enum Text {
    Fixed(&'static str),
    Of(fn(&mut Kernel) -> String),
    OfProcess(fn(&mut Kernel, Pid) -> Vec<u8>, Pid),
    Listed(Listed, Pid),
}

/// What is in the table of fixed paths.
#[derive(Clone, Copy)]
enum Row {
    Absent,
    Temporary,
    Fixed(&'static str),
    Of(fn(&mut Kernel) -> String),
    Link(&'static str),
    Device(Option<Special>),
}

const MOUNTS: &str = "/dev/root / ext4 rw,noatime 0 0\nproc /proc proc rw 0 0\n";

/// The folders of `/proc`, `/sys` and `/dev` are those on the way to these.
const ROWS: &[(&str, Row)] = &[
    ("/tmp", Row::Temporary),
    ("/dev/shm", Row::Temporary),
    ("/dev/null", Row::Device(Some(Special::Null))),
    ("/dev/zero", Row::Device(Some(Special::Zero))),
    ("/dev/full", Row::Device(Some(Special::Full))),
    ("/dev/random", Row::Device(Some(Special::Random))),
    ("/dev/urandom", Row::Device(Some(Special::Random))),
    ("/dev/tty", Row::Device(None)),
    ("/dev/fd", Row::Link("/proc/self/fd")),
    ("/dev/stdin", Row::Link("/proc/self/fd/0")),
    ("/dev/stdout", Row::Link("/proc/self/fd/1")),
    ("/dev/stderr", Row::Link("/proc/self/fd/2")),
    ("/etc/gai.conf", Row::Absent),
    ("/etc/host.conf", Row::Absent),
    ("/etc/hostname", Row::Of(host_name)),
    ("/etc/hosts", Row::Of(hosts)),
    (
        "/etc/nsswitch.conf",
        Row::Fixed("passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n"),
    ),
    ("/etc/resolv.conf", Row::Fixed("nameserver 127.0.0.1\n")),
    ("/proc/cpuinfo", Row::Of(|_| (0..PROCESSORS).map(|number| format!("processor\t: {number}\n\n")).collect())),
    ("/proc/loadavg", Row::Fixed("0.00 0.00 0.00 1/1 1\n")),
    (
        "/proc/meminfo",
        Row::Of(|_| ["Total", "Free", "Available"].map(|it| format!("Mem{it}: {} kB\n", MEMORY >> 10)).concat()),
    ),
    ("/proc/mounts", Row::Fixed(MOUNTS)),
    ("/proc/stat", Row::Of(boot_time)),
    ("/proc/uptime", Row::Of(|kernel| format!("{:.2} 0.00\n", kernel.run.clock.monotonic().as_secs_f64()))),
    ("/proc/sys/fs/inotify/max_queued_events", Row::Of(|_| format!("{}\n", super::watches::MOST_EVENTS))),
    ("/proc/sys/kernel/hostname", Row::Of(host_name)),
    ("/proc/sys/kernel/pid_max", Row::Of(|_| format!("{}\n", Pid::MAX))),
    ("/proc/sys/kernel/random/uuid", Row::Of(uuid)),
    ("/proc/sys/net/core/somaxconn", Row::Fixed("4096\n")),
    ("/proc/sys/vm/overcommit_memory", Row::Fixed("1\n")),
    ("/sys/devices/system/cpu/online", Row::Of(|_| format!("0-{}\n", PROCESSORS - 1))),
    ("/sys/devices/system/cpu/possible", Row::Of(|_| format!("0-{}\n", PROCESSORS - 1))),
];

/// The files in each process's folder, besides `cwd`, `exe` and `fd`.
type OfProcess = fn(&mut Kernel, Pid) -> Vec<u8>;
const OF_PROCESS: [(&str, OfProcess); 3] = [
    ("cmdline", |kernel, pid| {
        kernel.process_of(pid).image.arguments.iter().flat_map(|it| [it, &[0][..]].concat()).collect()
    }),
    ("maps", |kernel, pid| {
        let stack = kernel.process_of(pid).image.stack.clone();
        let line =
            (!stack.is_empty()).then(|| format!("{:x}-{:x} rw-p 00000000 00:00 0 [stack]\n", stack.start, stack.end));
        line.unwrap_or_default().into()
    }),
    ("mounts", |_, _| MOUNTS.into()),
];

/// Those that a process still has once it has ended.
type Listed = fn(&Listing) -> String;
const LISTED: [(&str, Listed); 4] =
    [("comm", Listing::comm), ("stat", Listing::stat), ("statm", Listing::statm), ("status", Listing::status)];

fn boot_time(kernel: &mut Kernel) -> String {
    let since_1970 = kernel.run.clock.wall(kernel.current_node());
    format!("cpu {}\nbtime {}\n", " 0".repeat(10), since_1970.saturating_sub(kernel.run.clock.monotonic()).as_secs())
}

fn host_name(kernel: &mut Kernel) -> String {
    format!("{}\n", kernel.run.nodes.name(kernel.current_node()))
}

fn hosts(kernel: &mut Kernel) -> String {
    let mut text = "127.0.0.1 localhost\n::1 localhost\n".to_owned();
    for (node, name) in kernel.nodes() {
        let _ = writeln!(text, "{} {name} {name}.test", ipv4_of(node));
    }
    text
}

fn uuid(kernel: &mut Kernel) -> String {
    let mut bytes = [0; 16];
    kernel.fill_random(&mut bytes);
    let digits = format!("{:032x}", u128::from_le_bytes(bytes));
    format!("{}-{}-4{}-8{}-{}\n", &digits[..8], &digits[8..12], &digits[13..16], &digits[17..20], &digits[20..])
}

/// The first name of each row's path below this folder.
fn names_below(folder: &str) -> impl Iterator<Item = &'static str> {
    ROWS.iter().filter_map(move |(path, _)| path.strip_prefix(folder)?.strip_prefix('/')?.split('/').next())
}

/// The process that a path in `/proc` is about, and the rest of the path.
fn split_process(path: &str) -> Option<(Pid, &str)> {
    let rest = path.strip_prefix("/proc/")?;
    let (pid, rest) = rest.split_once('/').unwrap_or((rest, ""));
    Some((pid.parse().ok()?, rest))
}

impl Kernel {
    /// `None` if this path is left to the machine, or lies in a made-up folder and names nothing.
    pub(super) fn made_up(&mut self, path: &str) -> Option<MadeUp> {
        if let Some((pid, rest)) = split_process(path) {
            return self.listing(pid).and_then(|_| self.made_up_for(pid, rest));
        } else if path == "/proc/self" || path == "/proc/thread-self" {
            return Some(MadeUp::Link(Target::Path(self.process_id().to_string().into())));
        }
        Some(match ROWS.iter().find(|(known, _)| *known == path).map(|(_, row)| *row) {
            Some(Row::Absent) => MadeUp::Absent,
            Some(Row::Temporary) => MadeUp::Temporary,
            Some(Row::Fixed(text)) => MadeUp::Text(Text::Fixed(text)),
            Some(Row::Of(make)) => MadeUp::Text(Text::Of(make)),
            Some(Row::Link(target)) => MadeUp::Link(Target::Path(target.into())),
            Some(Row::Device(special)) => MadeUp::Device(special),
            None if path != "/etc" && names_below(path).next().is_some() => MadeUp::Folder,
            None => return None,
        })
    }

    fn made_up_for(&mut self, pid: Pid, path: &str) -> Option<MadeUp> {
        let jump = |found| MadeUp::Link(Target::Jump(found));
        if let Some(&(_, make)) = LISTED.iter().find(|(name, _)| *name == path) {
            return Some(MadeUp::Text(Text::Listed(make, pid)));
        }
        Some(match path {
            "" => MadeUp::Folder,
            _ if !self.has_process(pid) => return None,
            "fd" => MadeUp::Folder,
            "cwd" => jump(Found::Inode(self.resources_of(pid).folder.unwrap_or_else(|| self.first_folder()))),
            "exe" => MadeUp::Link(Target::Path(self.process_of(pid).image.path.clone())),
            _ => match path.strip_prefix("fd/") {
                Some(fd) => {
                    let table = self.resources_of(pid).table;
                    jump(self.behind(self.file_table.file_of(table, fd.parse().ok()?).ok()?))
                }
                None => MadeUp::Text(Text::OfProcess(OF_PROCESS.iter().find(|(name, _)| *name == path)?.1, pid)),
            },
        })
    }

    pub(super) fn made_up_names(&mut self, folder: &str) -> Vec<String> {
        let mut names = match split_process(folder) {
            Some((pid, _)) if !self.has_process(pid) => Vec::new(),
            Some((_, "")) => {
                let files = OF_PROCESS.iter().map(|it| it.0).chain(LISTED.iter().map(|it| it.0));
                files.chain(["cwd", "exe", "fd"]).map(str::to_owned).collect()
            }
            Some((pid, _)) => {
                let table = self.resources_of(pid).table;
                let is_live = |&(_, file): &_| !self.file_table.is_abandoned(file, &self.run.nodes);
                self.file_table.descriptors(table).filter(is_live).map(|(fd, _)| fd.to_string()).collect()
            }
            None => Vec::from_iter(names_below(folder).map(str::to_owned)),
        };
        if folder == "/proc" {
            names.extend(self.listed_processes().iter().map(Pid::to_string).chain(["self".to_owned()]));
        }
        names.dedup();
        names
    }

    pub(super) fn made_up_text(&mut self, path: &str) -> Vec<u8> {
        match self.made_up(path) {
            Some(MadeUp::Text(Text::Fixed(text))) => text.into(),
            Some(MadeUp::Text(Text::Of(make))) => make(self).into(),
            Some(MadeUp::Text(Text::OfProcess(make, pid))) => make(self, pid),
            Some(MadeUp::Text(Text::Listed(make, pid))) => self.listing(pid).map_or(Vec::new(), |it| make(&it).into()),
            _ => Vec::new(),
        }
    }

    pub(super) fn add_made_up(&mut self, path: &str, made_up: MadeUp, folder: InodeId) -> InodeId {
        let (body, mode) = match made_up {
            MadeUp::Folder => (Folder::body(Origin::MadeUp(path.to_owned()), folder), 0o555),
            MadeUp::Temporary => (Folder::body(Origin::Temporary(path.into()), folder), S_ISVTX | 0o777),
            MadeUp::Link(_) => (Body::MadeUp(Kind::Link, path.to_owned()), 0o777),
            MadeUp::Device(special) => (Body::Device(special), 0o666),
            MadeUp::Text(_) | MadeUp::Absent => (Body::MadeUp(Kind::File, path.to_owned()), 0o444),
        };
        self.tree.insert(Inode::new(body, mode, (0, 0), self.tree.long_ago))
    }

    /// A made-up folder keeps no entries, since its names come and go.
    pub(super) fn made_up_child(&mut self, path: String, entry: &Entry) -> Option<InodeId> {
        let made_up = self.made_up(&path)?;
        self.tree.by_made_up_path.get(&path).copied().or_else(|| {
            let inode = self.add_made_up(&path, made_up, entry.folder);
            self.tree.get_mut(inode).names.push(entry.clone());
            self.tree.by_made_up_path.insert(path, inode);
            Some(inode)
        })
    }

    /// What a link in `/proc` reads as.
    pub(super) fn name_behind(&mut self, link: InodeId, found: Found) -> Vec<u8> {
        let Found::Inode(inode) = found else {
            let number = self.status(found).number;
            return match found {
                Found::Anonymous(file) => match self.file_table.nature(file) {
                    Ok(Nature::Socket) => format!("socket:[{number}]"),
                    Ok(Nature::Special(Special::Null)) => "/dev/null".to_owned(),
                    Ok(Nature::Pipe | Nature::Special(_)) => format!("pipe:[{number}]"),
                    _ => "anon_inode:[file]".to_owned(),
                },
                Found::Inode(_) => unreachable!("it is no inode"),
            }
            .into();
        };
        let Body::MadeUp(_, path) = &self.tree.get(link).body else { unreachable!("only a made-up link jumps") };
        let descriptor =
            split_process(path).and_then(|(pid, rest)| Some((pid, rest.strip_prefix("fd/")?.parse().ok()?)));
        let file = descriptor.and_then(|(pid, fd)| {
            let table = self.resources_of(pid).table;
            self.file_table.file_of(table, fd).ok()
        });
        let entry = file.and_then(|file| self.file_table.opened(file)?.entry.as_ref());
        let by_entry = entry.and_then(|entry| self.tree.path_of(entry));
        match (&self.tree.get(inode).sealed, entry.is_some_and(|it| self.tree.get(inode).names.contains(it))) {
            (Some(sealed), _) => [b"/memfd:", &*sealed.0, b" (deleted)"].concat(),
            (None, true) => by_entry.unwrap_or_default(),
            (None, false) => {
                self.tree.path(inode).unwrap_or_else(|| [&by_entry.unwrap_or_default(), &b" (deleted)"[..]].concat())
            }
        }
    }
}
