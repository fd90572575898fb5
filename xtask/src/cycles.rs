//! `cargo xtask cycles`: checks that the modules of each crate depend on each other one way only.
//!
//! Siblings are compared, each together with its submodules. A submodule may use the types of its
//! own parent, since that is how one `impl` is spread over several files.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use imports::{Crate, ModulePath};

/// For each module, the siblings that it uses, each with one import as an example.
type Graph = BTreeMap<ModulePath, BTreeMap<ModulePath, String>>;

/// Looks at the workspace in the current folder.
pub fn check() -> anyhow::Result<()> {
    let mut roots = vec![Path::new("xtask/src/xtask.rs").to_owned()];
    for folder in fs::read_dir("crates")? {
        let source = folder?.path().join("src");
        roots.extend(["lib.rs", "main.rs"].map(|name| source.join(name)));
    }
    roots.retain(|root| root.exists());
    roots.sort();
    let mut report = String::new();
    for root in roots {
        for import in imports_in_circles(&Crate::read(&root)?) {
            writeln!(report, "  {import}")?;
        }
    }
    anyhow::ensure!(report.is_empty(), "these imports form circles:\n{report}");
    Ok(())
}

fn imports_in_circles(source: &Crate) -> Vec<String> {
    let mut graph = Graph::new();
    for import in source.imports() {
        let shared = import.from.iter().zip(&import.to).take_while(|(from, to)| from == to).count();
        if let (Some(from), Some(to)) = (import.from.get(..=shared), import.to.get(..=shared)) {
            let example = format!("{} -> {}: {}", from.join("::"), to.join("::"), import.place);
            graph.entry(from.to_vec()).or_default().entry(to.to_vec()).or_insert(example);
        }
    }
    let edges = graph.iter().flat_map(|(from, used)| used.iter().map(move |edge| (from, edge)));
    let in_circles = edges.filter(|(from, (to, _))| leads_to(&graph, to, from));
    in_circles.map(|(_, (_, example))| example.clone()).collect()
}

fn leads_to(graph: &Graph, start: &ModulePath, goal: &ModulePath) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        if seen.insert(module) {
            pending.extend(graph.get(module).into_iter().flat_map(BTreeMap::keys));
        }
    }
    seen.contains(goal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn circles(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("a")).unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let found = imports_in_circles(&Crate::read(&folder.path().join("lib.rs")).unwrap());
        found.iter().map(|line| line.split(": ").next().unwrap().to_owned()).collect()
    }

    #[test]
    fn a_circle_is_found_through_a_submodule_and_a_reexport() {
        let files = |b| {
            [
                ("lib.rs", "mod a; mod b; pub use b::B as Renamed;"),
                ("a.rs", "mod inner; pub struct A; use inner::Inner;"),
                ("a/inner.rs", "use super::A; pub struct Inner(crate::Renamed);"),
                ("b.rs", b),
            ]
        };
        assert_eq!(circles(&files("use crate::{a::{A}}; pub struct B;")), ["a -> b", "b -> a"]);
        assert_eq!(circles(&files("pub struct B; #[cfg(test)] use crate::a::A;")), [""; 0]);
    }
}
