//! Keeps `docs/annotations.md` equal to the tables that the parser reads.

use std::{env, fmt::Write, fs};

use lodesman_routing::{
    Settings,
    annotations::{ANNOTATIONS, Declaration},
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/annotations.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo xtask test reference -->\n";

#[test]
fn the_reference_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(MARK).unwrap();
    let mut current = format!("{introduction}{MARK}\n## Annotations\n\n");
    current += "A ConfigMap key of the same name sets the default of those marked *key*.\n\n";
    table(&mut current, ANNOTATIONS);
    current += "\n## Other ConfigMap keys\n\n";
    table(&mut current, Settings::keys());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == current, "stale; see the note in {PAGE}");
}

fn table<T>(page: &mut String, declarations: &[Declaration<T>]) {
    *page += "| Name | Default | Meaning |\n|---|---|---|\n";
    for Declaration { name, default, help, is_also_key, .. } in declarations {
        let key = if *is_also_key { " *key*" } else { "" };
        let default = if default.is_empty() { String::new() } else { format!("`{default}`") };
        writeln!(page, "| `{name}`{key} | {default} | {help} |").unwrap();
    }
}
