//! Keeps `docs/annotations.md` equal to the tables that the parser reads.

use std::{collections::BTreeSet, env, fmt::Write, fs};

use lodesman_compile::{
    ANNOTATIONS, Declaration, Entry, FLAGS, Group, KEYS, OTHER_KEYS, Support,
    unsupported_annotations,
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/annotations.md");
const README: &str = include_str!("../../../../README.md");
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
    coverage(&mut current);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == current, "stale; see the note in {PAGE}");
}

#[test]
fn each_annotation_key_and_flag_of_ingress_nginx_has_exactly_one_class() {
    // These are the counts in the source of ingress-nginx 1.15.1.
    for ((_, classed), total) in all_classed().into_iter().zip([136, 194, 72]) {
        let mut names = BTreeSet::new();
        classed.iter().for_each(|(name, _)| assert!(names.insert(name), "{name} is there twice"));
        assert_eq!(names.len(), total, "{names:?}");
    }
}

#[test]
fn the_readme_has_the_counts_of_the_reference() {
    let readme = README.split_whitespace().collect::<Vec<_>>().join(" ");
    for (what, all) in all_classed() {
        let honoured = all.iter().filter(|it| it.1 == Support::Honoured).count();
        let claim = format!("{honoured} of its {} {what}", all.len());
        assert!(readme.contains(&claim), "the README must say: {claim}");
    }
}

/// The annotations under ingress-nginx's prefix that it lacks.
const OWN_ANNOTATIONS: [&str; 2] = ["service-match", "service-weight"];

/// The keys that only Lodesman has.
const OWN_KEYS: [&str; 4] =
    ["allowlist-source-range", "global-auth-ssl-secret", "global-auth-ssl-verify", "shared-hosts"];

fn classed(entries: &[Entry]) -> impl Iterator<Item = (&'static str, Support)> {
    entries.iter().flat_map(|entry| entry.names().map(|name| (name, entry.support)))
}

fn all_classed() -> [(&'static str, Vec<(&'static str, Support)>); 3] {
    [
        ("annotations", classed_annotations()),
        ("ConfigMap keys", classed_keys()),
        ("flags", classed(FLAGS).collect()),
    ]
}

fn classed_annotations() -> Vec<(&'static str, Support)> {
    let declared = ANNOTATIONS.iter().flat_map(|group| group.declarations);
    let upstream = declared
        .filter(|it| !it.name.starts_with("lodesman/") && !OWN_ANNOTATIONS.contains(&it.name));
    let missing = unsupported_annotations().map(|name| (name, Support::Missing));
    upstream.map(|it| (it.name, support(it.is_inert))).chain(missing).collect()
}

fn support(is_inert: bool) -> Support {
    if is_inert { Support::WithoutMeaning } else { Support::Honoured }
}

fn classed_keys() -> Vec<(&'static str, Support)> {
    let annotations = ANNOTATIONS.iter().flat_map(|group| group.declarations);
    let shared = annotations.filter(|it| it.is_also_key).map(|it| (it.name, it.alias, it.is_inert));
    let keys = KEYS.iter().flat_map(|group| group.declarations);
    let declared = keys.map(|it| (it.name, it.alias, it.is_inert)).chain(shared);
    let declared = declared
        .flat_map(|(name, alias, is_inert)| [name, alias].map(|it| (it, support(is_inert))));
    let upstream = declared.filter(|(name, _)| !name.is_empty() && !OWN_KEYS.contains(name));
    upstream.chain(classed(OTHER_KEYS)).collect()
}

fn coverage(page: &mut String) {
    const CLASSES: [(Support, &str); 3] = [
        (Support::Honoured, "Honoured"),
        (Support::WithoutMeaning, "Without meaning"),
        (Support::Missing, "Missing"),
    ];
    *page += "\n## All of ingress-nginx's keys and flags\n\n";
    *page += "| ingress-nginx 1.15 | Honoured | Without meaning | Missing |\n|---|---|---|---|\n";
    for (what, all) in all_classed() {
        let counts = CLASSES.map(|(class, _)| all.iter().filter(|it| it.1 == class).count());
        let [honoured, meaningless, missing] = counts;
        writeln!(page, "| {} {what} | {honoured} | {meaningless} | {missing} |", all.len())
            .unwrap();
    }
    let own = OWN_KEYS.map(|name| format!("`{name}`")).join(", ");
    writeln!(
        page,
        "\nThe keys in the tables above are honoured, or without meaning if marked *No effect*. \
         ingress-nginx lacks these:\n{own}."
    )
    .unwrap();
    let missing: Vec<_> = unsupported_annotations().map(|name| format!("`{name}`")).collect();
    writeln!(page, "\nThe missing annotations are {}.", missing.join(", ")).unwrap();
    for (title, dashes, entries) in [("Keys", "", OTHER_KEYS), ("Flags", "--", FLAGS)] {
        writeln!(page, "\n### {title}\n\n| Name | Class | Reason |\n|---|---|---|").unwrap();
        for (class, word) in CLASSES {
            for entry in entries.iter().filter(|entry| entry.support == class) {
                let names: Vec<_> = entry.names().map(|name| format!("`{dashes}{name}`")).collect();
                writeln!(page, "| {} | {word} | {} |", names.join(", "), entry.reason).unwrap();
            }
        }
    }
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
