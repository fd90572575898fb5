//! Keeps `docs/annotations.md` equal to the tables that the parser reads.

use std::{env, fmt::Write, fs};

use lodesman_compile::{ANNOTATIONS, Declaration, Group, KEYS};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/annotations.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo xtask test reference -->\n";

#[test]
fn the_reference_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(MARK).unwrap();
    let mut current = format!("{introduction}{MARK}\n## Annotations\n\n");
    current += "A ConfigMap key of the same name sets the default of those marked *key*.\n";
    table(&mut current, ANNOTATIONS);
    current += "\n## Other ConfigMap keys\n";
    table(&mut current, KEYS);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == current, "stale; see the note in {PAGE}");
}

fn table<T>(page: &mut String, groups: &[Group<T>]) {
    for Group { title, declarations, .. } in groups {
        writeln!(page, "\n### {title}\n\n| Name | Default | Meaning |\n|---|---|---|").unwrap();
        for Declaration { name, alias, default, help, is_also_key, is_inert, .. } in *declarations {
            let code =
                |text: &str| if text.is_empty() { String::new() } else { format!(" `{text}`") };
            let key = if *is_also_key { " *key*" } else { "" };
            let inert = if *is_inert { "*No effect.* " } else { "" };
            let (alias, default) = (code(alias), code(default));
            writeln!(page, "| `{name}`{alias}{key} |{default} | {inert}{help} |").unwrap();
        }
    }
}
