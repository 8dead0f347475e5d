//! The imports in `src` run one way: between its layers, between the rooms of `sys::linux`, and between the modules
//! of the upper three layers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// Each may import only from those before it.
const LAYERS: [&str; 8] = ["model", "kernel", "sys", "integrations", "api", "runner", "report", "front"];
/// The layers whose own modules may not import each other in a cycle.
const ACYCLIC: [&str; 3] = ["runner", "report", "front"];
/// The modules of `sys::linux`. Each may import only from those before it.
const ROOMS: [&str; 7] = ["base", "host", "instrument", "syscall", "loader", "libc", "checkpoint"];

const MOST_TOP_MODULES: usize = 10;

/// A path from the crate's root.
type ItemPath = Vec<String>;

/// A path into this crate, as some module names it.
struct Reference {
    file: String,
    from: ItemPath,
    to: ItemPath,
}

/// What the sources declare and name.
#[derive(Default)]
struct Crate {
    modules: BTreeSet<ItemPath>,
    references: Vec<Reference>,
    /// For each name that a `use` brings into a module, the path as it is written there.
    imports: BTreeMap<ItemPath, ItemPath>,
    /// The file and the module that are being read.
    file: String,
    module: ItemPath,
}

impl Crate {
    /// Each source is a path under `src` and its text.
    fn read(sources: &[(impl AsRef<str>, impl AsRef<str>)]) -> Crate {
        let mut read = Crate::default();
        for (file, text) in sources {
            read.file = file.as_ref().to_owned();
            let parts = read.file.trim_end_matches(".rs").split('/');
            read.module = parts.filter(|part| !["lib", "mod"].contains(part)).map(str::to_owned).collect();
            read.modules.insert(read.module.clone());
            let parsed = syn::parse_file(text.as_ref()).unwrap_or_else(|error| panic!("{}: {error}", read.file));
            read.visit_file(&parsed);
        }
        read
    }

    fn note(&mut self, to: ItemPath) {
        self.references.push(Reference { file: self.file.clone(), from: self.module.clone(), to });
    }

    fn note_import(&mut self, mut path: ItemPath, tree: &syn::UseTree) {
        let (last, name) = match tree {
            syn::UseTree::Path(it) => return self.note_import(joined(&path, &[it.ident.to_string()]), &it.tree),
            syn::UseTree::Group(it) => return it.items.iter().for_each(|tree| self.note_import(path.clone(), tree)),
            syn::UseTree::Glob(_) => return self.note(path),
            syn::UseTree::Name(it) => (&it.ident, &it.ident),
            syn::UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.extend((last != "self").then(|| last.to_string()));
        let name = if name == "self" { path[path.len() - 1].clone() } else { name.to_string() };
        self.imports.insert(joined(&self.module, &[name]), path.clone());
        self.note(path);
    }

    /// A macro's input need not parse, so its paths are found among the tokens.
    fn note_tokens(&mut self, prefix: &[String], tokens: TokenStream) {
        let (mut path, mut colons) = (prefix.to_vec(), if prefix.is_empty() { 0 } else { 2 });
        for token in tokens {
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => colons += 1,
                TokenTree::Ident(it) if colons == 2 => (path, colons) = (joined(&path, &[it.to_string()]), 0),
                TokenTree::Group(it) if colons == 2 && it.delimiter() == Delimiter::Brace => {
                    self.note_tokens(&std::mem::take(&mut path), it.stream());
                    colons = 0;
                }
                other => {
                    self.note_qualified(std::mem::take(&mut path));
                    colons = 0;
                    match other {
                        TokenTree::Ident(it) => path.push(it.to_string()),
                        TokenTree::Group(it) => self.note_tokens(&[], it.stream()),
                        _ if !prefix.is_empty() => (path, colons) = (prefix.to_vec(), 2),
                        _ => {}
                    }
                }
            }
        }
        self.note_qualified(path);
    }

    /// A single word is a local name, or was imported by a `use`.
    fn note_qualified(&mut self, path: ItemPath) {
        if path.len() > 1 {
            self.note(path);
        }
    }

    /// The path from the root, or `None` if it leads into another crate.
    fn absolute(&self, from: &[String], path: &[String]) -> Option<ItemPath> {
        let ups = path.iter().take_while(|part| *part == "super").count();
        match path[0].as_str() {
            "crate" => Some(path[1..].to_vec()),
            "self" => Some(joined(from, &path[1..])),
            "super" => Some(joined(&from[..from.len() - ups], &path[ups..])),
            _ => self.modules.contains(&joined(from, &path[..1])).then(|| joined(from, path)),
        }
    }

    /// Follows a name that a layer's `mod.rs` imports to the module that has it.
    fn behind_reexport(&self, path: ItemPath) -> ItemPath {
        let imported = path.get(..2).filter(|name| !self.modules.contains(*name)).and_then(|it| self.imports.get(it));
        imported.and_then(|written| self.absolute(&path[..1], written)).unwrap_or(path)
    }

    /// The room that has this item, even if it is named as `sys` or `sys::linux` exports it.
    fn room_of(&self, path: &[String]) -> Option<String> {
        let linux = ["sys", "linux"].map(str::to_owned);
        let name = path.strip_prefix(&linux[..]).or(path.strip_prefix(&linux[..1]))?.first()?;
        let inside = joined(&linux, std::slice::from_ref(name));
        let imported = self.imports.get(&inside).filter(|_| !self.modules.contains(&inside));
        let path = imported.and_then(|written| self.absolute(&linux, written)).unwrap_or(inside);
        path.get(..3).filter(|room| room.starts_with(&linux) && self.modules.contains(*room)).map(|it| it[2].clone())
    }

    /// Each import from a later room: its file, its room and that later one.
    fn backward_imports(&self) -> BTreeSet<(&str, &str, String)> {
        let rank = |name: &str| ROOMS.iter().position(|room| *room == name);
        let in_rooms = self.references.iter().filter(|it| it.from.len() > 2 && it.from[..2] == ["sys", "linux"]);
        let imports = in_rooms.filter_map(|Reference { file, from, to }| {
            Some((file.as_str(), from[2].as_str(), self.room_of(&self.absolute(from, to)?)?))
        });
        imports.filter(|(_, from, to)| rank(to) > rank(from)).collect()
    }

    /// Every rule that is broken, in a line each.
    fn violations(&self) -> Vec<String> {
        let mut found = BTreeSet::new();
        let top: Vec<_> = self.modules.iter().filter(|module| module.len() == 1).map(|module| &module[0]).collect();
        if top.len() > MOST_TOP_MODULES {
            found.insert(format!("there are {} top modules", top.len()));
        }
        let rank = |name: &String| LAYERS.iter().position(|layer| layer == name);
        found.extend(top.iter().filter(|name| rank(name).is_none()).map(|name| format!("{name} is not a layer")));
        let rooms = self.modules.iter().filter(|it| it.len() == 3 && it[..2] == ["sys", "linux"]).map(|it| &it[2]);
        found.extend(rooms.filter(|it| !ROOMS.contains(&it.as_str())).map(|name| format!("{name} is not a room")));
        for (file, _, to) in self.backward_imports() {
            found.insert(format!("{file} imports from {to}, which is a later room"));
        }

        let mut edges: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for Reference { file, from, to } in self.references.iter().filter(|it| !it.from.is_empty()) {
            let Some(to) = self.absolute(from, to) else { continue };
            let shown = joined(&["crate".to_owned()], &to).join("::");
            if !to.first().is_some_and(|first| top.contains(&first)) {
                found.insert(format!("{file} names {shown} through the root, and not by its layer"));
            } else if rank(&to[0]) > rank(&from[0]) {
                found.insert(format!("{file} names {shown}, which is in a later layer"));
            } else if to[0] == from[0] && ACYCLIC.contains(&from[0].as_str()) {
                let to = self.behind_reexport(to);
                if let (Some(from), Some(to)) = (from.get(..2), to.get(..2))
                    && from != to
                {
                    edges.entry(from.join("::")).or_default().insert(to.join("::"));
                }
            }
        }
        found.extend(edges.keys().filter_map(|start| cycle(&edges, start)));
        found.into_iter().collect()
    }
}

impl Visit<'_> for Crate {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        self.modules.insert(self.module.clone());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.note_import(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note_qualified(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.note_tokens(&[], tokens.clone());
    }

    /// `pub(in crate::sys)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn joined(first: &[String], second: &[String]) -> ItemPath {
    [first, second].concat()
}

/// The shortest cycle through `start`, if that is its first module by name, so that each is told once.
fn cycle(edges: &BTreeMap<String, BTreeSet<String>>, start: &str) -> Option<String> {
    let (mut routes, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(route) = routes.pop_front() {
        for next in edges.get(route[route.len() - 1]).into_iter().flatten().map(String::as_str) {
            if next == start {
                return Some(format!("a cycle: {} -> {start}", route.join(" -> ")));
            }
            if next > start && seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

/// The Rust files under a folder, by their paths from `root`.
fn sources(root: &Path, folder: &Path) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(sources(root, &path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
            found.push((name, fs::read_to_string(&path).unwrap()));
        }
    }
    found
}

#[test]
fn imports_run_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = Crate::read(&sources(&root, &root));
    for layer in LAYERS {
        assert!(read.references.iter().any(|it| it.file.starts_with(layer)), "nothing was read of {layer}");
    }
    let violations = read.violations();
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

/// The violations of a crate that has every layer, and these files.
fn planted(files: &[(&str, &str)]) -> Vec<String> {
    let root = LAYERS.map(|layer| format!("mod {layer};")).concat() + "pub use api::Sim;";
    Crate::read(&[&[("lib.rs", root.as_str())], files].concat()).violations()
}

#[test]
fn a_later_layer_is_noticed_however_it_is_named() {
    for text in [
        "use crate::api::Sim;",
        "use crate::{model::Event, api::{Sim as Other}};",
        "fn f(_: Vec<crate::api::Sim>) {}",
        "fn f() { use crate::api::Sim; }",
        "use super::super::api::Sim;",
        "mod inner { type T = super::super::super::api::Sim; }",
        "fn f() { println!(\"{:?}\", [Thing { field: crate::api::Sim }]); }",
        "macro_rules! m { () => { $crate::api::Sim }; }",
        "m! { use crate::{model::Event, api::Sim}; }",
        "#[attribute(with = crate::api::Sim)] struct S;",
    ] {
        let expected = "kernel/clock.rs names crate::api::Sim, which is in a later layer";
        assert_eq!(planted(&[("kernel/clock.rs", text)]), [expected], "{text}");
    }
}

#[test]
fn a_path_through_the_root_is_refused() {
    for text in ["use crate::Sim;", "use super::Sim;", "fn f() { m!(crate::Sim); }", "use crate::*;", "use crate as c;"]
    {
        let [violation] = planted(&[("front/mod.rs", text)]).try_into().expect(text);
        assert!(violation.contains("through the root"), "{text}: {violation}");
    }
}

#[test]
fn earlier_layers_other_crates_and_comments_are_allowed() {
    let text =
        "/// See [`crate::api::Sim`].\n pub(crate) use {crate::model::Event, super::net::Socket, other::api::Sim};";
    assert_eq!(planted(&[("kernel/clock.rs", text)]), [""; 0]);
}

#[test]
fn a_cycle_among_a_layers_modules_is_noticed() {
    let with = |last| {
        planted(&[
            ("runner/mod.rs", "mod a; mod b; mod c; pub(crate) use a::First;"),
            ("runner/a.rs", "use super::b::Second;"),
            ("runner/b/inner.rs", "fn f() { crate::runner::c::third() }"),
            ("runner/c.rs", last),
        ])
    };
    assert_eq!(with(""), [""; 0]);
    assert_eq!(with("use super::b;"), ["a cycle: runner::b -> runner::c -> runner::b"]);
    assert_eq!(with("use crate::runner::First;"), ["a cycle: runner::a -> runner::b -> runner::c -> runner::a"]);
}

#[test]
fn a_later_room_is_noticed_even_behind_a_reexport() {
    let with = |file, text| {
        planted(&[("sys/linux/mod.rs", "mod base; mod host; mod loader; pub use loader::start;"), (file, text)])
    };
    assert_eq!(with("sys/linux/host/heap.rs", "use crate::sys::linux::base::mode;"), [""; 0]);
    for text in ["use crate::sys::linux::loader::start;", "use super::super::start;", "fn f() { crate::sys::start() }"]
    {
        let expected = "sys/linux/host/heap.rs imports from loader, which is a later room";
        assert_eq!(with("sys/linux/host/heap.rs", text), [expected], "{text}");
    }
    assert_eq!(with("sys/linux/attic.rs", ""), ["attic is not a room"]);
}

#[test]
fn top_modules_are_layers_and_ten_at_most() {
    assert_eq!(planted(&[("x.rs", ""), ("y.rs", "")]), ["x is not a layer", "y is not a layer"]);
    assert!(planted(&[("x.rs", ""), ("y.rs", ""), ("z/mod.rs", "")]).contains(&"there are 11 top modules".to_owned()));
}
