//! Reads a crate's source, and finds which module uses an item of which other module.
//!
//! Test code is left out, and so are paths inside a macro's arguments.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// Such as `["upstream", "pool"]`. The crate's root is empty.
pub type ModulePath = Vec<String>;

/// Re-exports are followed this far, so that two which name each other cannot loop.
const REEXPORT_DEPTH: usize = 8;

pub struct Crate(BTreeMap<ModulePath, Module>);

pub struct Import {
    pub from: ModulePath,
    /// The module that defines the item, whichever module it was imported through.
    pub to: ModulePath,
    /// The file and the path as it is written there.
    pub place: String,
}

#[derive(Default)]
struct Module {
    file: PathBuf,
    submodules: Vec<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Vec<String>>,
    /// Every path in the file, as it is written.
    paths: Vec<Vec<String>>,
}

impl Crate {
    /// `root` is the crate's `lib.rs` or `main.rs`.
    pub fn read(root: &Path) -> anyhow::Result<Self> {
        let (mut modules, mut pending) = (BTreeMap::new(), vec![(Vec::new(), root.to_owned())]);
        while let Some((path, file)) = pending.pop() {
            let cannot_read = || format!("cannot read {}", file.display());
            let text = fs::read_to_string(&file).with_context(cannot_read)?;
            let mut module = Module { file: file.clone(), ..Module::default() };
            module.visit_file(&syn::parse_file(&text).with_context(cannot_read)?);
            for name in &module.submodules {
                let child: ModulePath = path.iter().chain([name]).cloned().collect();
                let file = root.with_file_name(format!("{}.rs", child.join("/")));
                pending.push((child, file));
            }
            modules.insert(path, module);
        }
        Ok(Self(modules))
    }

    pub fn imports(&self) -> impl Iterator<Item = Import> {
        self.0.iter().flat_map(move |(from, module)| {
            module.paths.iter().map(move |path| Import {
                from: from.clone(),
                to: self.resolve(from, path, REEXPORT_DEPTH),
                place: format!("{} uses {}", module.file.display(), path.join("::")),
            })
        })
    }

    /// The last module that the path passes through. For another crate's path, that is `from`.
    fn resolve(&self, from: &ModulePath, path: &[String], depth: usize) -> ModulePath {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let Some(module) = self.0.get(&at) else { break };
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.submodules.contains(segment) => at.push(segment.clone()),
                _ => {
                    let Some(meaning) = module.aliases.get(segment).filter(|_| depth > 0) else {
                        break;
                    };
                    return self.resolve(&at, &[meaning, &path[index + 1..]].concat(), depth - 1);
                }
            }
        }
        at
    }
}

impl Module {
    fn enter_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (last, alias) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.enter_use(path, &inner.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.enter_use(path.clone(), item));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.aliases.extend(alias.or(path.last().cloned()).map(|name| (name, path.clone())));
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.content.is_some() || is_for_tests(&module.attrs) => {}
            Item::Mod(module) => self.submodules.push(module.ident.to_string()),
            Item::Use(import) if is_for_tests(&import.attrs) => {}
            Item::Use(import) => self.enter_use(Vec::new(), &import.tree),
            _ => visit::visit_item(self, item),
        }
    }

    // The path in `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|condition| condition.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}
