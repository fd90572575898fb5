//! Tests of reading and watching real files in temporary folders.

use std::{fs, os::unix::fs::symlink, path::Path, time::Duration};

use lodesman_objects::{Kind, Object};
use tempfile::{TempDir, tempdir};

use super::*;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

fn config(name: &str, value: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{k: {value}}}\n"
    )
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn open(path: &Path) -> Files {
    let options = ReadOptions { namespace: "default".into(), kinds: Kind::ROUTING.to_vec() };
    Files::new(vec![path.to_owned()], options)
}

fn changes(relist: &Relist) -> Vec<String> {
    let describe = |change: &Change| match change {
        Change::Put(Object::ConfigMap(map)) => format!("{}={}", map.key.name, map.data["k"]),
        Change::Put(other) => panic!("unexpected {other:?}"),
        Change::Delete(reference) => format!("-{}", reference.key.name),
    };
    relist.changes.iter().map(describe).collect()
}

struct Watched(Files, Watcher);

impl Watched {
    fn new(path: &Path) -> Self {
        let mut files = open(path);
        let watcher = files.watcher();
        assert_eq!(changes(&files.relist()), ["a=one"]);
        Self(files, watcher)
    }

    #[track_caller]
    fn sees(&mut self, expected: &str) {
        assert!(self.1.wait_for(PATIENCE), "no change seen");
        assert_eq!(changes(&self.0.relist()), [expected]);
    }
}

#[test]
fn a_relist_yields_only_what_differs() {
    let folder = folder(&[("app.yaml", &(config("a", "one") + &config("b", "one")))]);
    let path = folder.path().join("app.yaml");
    let mut files = open(&path);
    assert_eq!(changes(&files.relist()), ["a=one", "b=one"]);
    assert!(files.relist().changes.is_empty());
    fs::write(&path, config("c", "one") + &config("a", "one")).unwrap();
    assert_eq!(changes(&files.relist()), ["c=one", "-b"]);
}

#[test]
fn a_broken_edit_is_reported_once_and_changes_nothing() {
    let good = config("a", "one");
    for broken in [
        "a: [".to_owned(),
        String::new(),
        "# nothing\n".to_owned(),
        "apiVers".to_owned(),
        config("a", "[two]"),
        config("", "two"),
        good.replace("ConfigMap", "ConfigMpa"),
    ] {
        let folder = folder(&[("app.yaml", &good)]);
        let (mut files, path) = (open(folder.path()), folder.path().join("app.yaml"));
        files.relist();
        fs::write(&path, &broken).unwrap();
        let relist = files.relist();
        assert_eq!((relist.changes.len(), relist.reports.len()), (0, 1), "{broken}");
        assert_eq!(files.relist().reports, []);
        fs::write(&path, config("b", "two")).unwrap();
        assert_eq!(changes(&files.relist()), ["b=two", "-a"]);
    }
}

#[test]
fn a_file_that_grows_past_the_limit_keeps_its_last_content() {
    let folder = folder(&[("app.yaml", &config("a", "one"))]);
    let mut files = open(folder.path());
    files.relist();
    let file = fs::File::options().write(true).open(folder.path().join("app.yaml")).unwrap();
    file.set_len((1 << 30) + 1).unwrap();
    let Relist { changes, reports, failed } = files.relist();
    assert!(failed && changes.is_empty(), "{changes:?}");
    assert!(reports[0].message.contains("larger than 1 GiB"), "{reports:?}");
}

#[test]
fn only_a_file_that_cannot_be_used_fails_the_start() {
    let invalid = config("a", "[]");
    let folder = folder(&[("x/bad.yaml", "a: ["), ("empty.yaml", ""), ("invalid.yaml", &invalid)]);
    for (name, fails) in [
        ("x/bad.yaml", true),
        ("x", true),
        ("empty.yaml", true),
        ("missing.yaml", true),
        ("invalid.yaml", false),
        (".", false),
    ] {
        let relist = open(&folder.path().join(name)).relist();
        assert_eq!(relist.failed, fails, "{name}");
        assert!(!relist.reports.is_empty(), "{name}");
    }
}

#[test]
fn a_folder_is_read_by_name_and_the_later_object_wins() {
    let folder = folder(&[
        ("1.yml", &config("a", "one")),
        ("2.YAML", &config("a", "two")),
        (".hidden.yaml", "["),
        ("1.yml~", "["),
        ("notes.txt", "["),
        ("inner.yaml/deep.yaml", "["),
    ]);
    symlink("nowhere", folder.path().join("dangling.yaml")).unwrap();
    let mut files = open(folder.path());
    let relist = files.relist();
    assert_eq!(changes(&relist), ["a=two"]);
    let [report] = &relist.reports[..] else { panic!("{:?}", relist.reports) };
    assert!(report.to_string().contains("2.YAML:4:12") && report.message.ends_with("1.yml:2"));
    fs::remove_file(folder.path().join("2.YAML")).unwrap();
    assert_eq!(changes(&files.relist()), ["a=one"]);
}

#[test]
fn edits_renames_and_deletions_are_seen_with_and_without_notifications() {
    for polls in [false, true] {
        let folder = folder(&[("app.yaml", &config("a", "one"))]);
        let path = folder.path().join("app.yaml");
        let mut watched = Watched::new(&path);
        if polls {
            watched.1 = watched.1.without_notifications();
        }
        fs::write(&path, config("a", "edited")).unwrap();
        watched.sees("a=edited");
        fs::write(folder.path().join("next"), config("a", "renamed")).unwrap();
        fs::rename(folder.path().join("next"), &path).unwrap();
        watched.sees("a=renamed");
        fs::remove_file(&path).unwrap();
        watched.sees("-a");
        fs::write(&path, config("a", "back")).unwrap();
        watched.sees("a=back");
    }
}

#[test]
fn a_mounted_config_maps_swap_is_seen() {
    for given in ["", "app.yaml"] {
        let (one, two) = (config("a", "one"), config("a", "two"));
        let folder = folder(&[("..1/app.yaml", &one), ("..2/app.yaml", &two)]);
        let at = |name| folder.path().join(name);
        symlink("..1", at("..data")).unwrap();
        symlink("..data/app.yaml", at("app.yaml")).unwrap();
        let mut watched = Watched::new(&at(given));
        symlink("..2", at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        fs::remove_dir_all(at("..1")).unwrap();
        watched.sees("a=two");
        fs::write(at("..2/app.yaml"), config("a", "six")).unwrap();
        watched.sees("a=six");
    }
}

#[test]
fn a_replaced_folder_is_followed() {
    let folder =
        folder(&[("live/a.yaml", &config("a", "one")), ("next/a.yaml", &config("a", "two"))]);
    let at = |name| folder.path().join(name);
    let mut watched = Watched::new(&at("live"));
    fs::rename(at("live"), at("old")).unwrap();
    fs::rename(at("next"), at("live")).unwrap();
    watched.sees("a=two");
    fs::write(at("live/b.json"), config("b", "one")).unwrap();
    watched.sees("b=one");
}

#[test]
fn reads_and_neighbours_are_not_changes() {
    let folder = folder(&[("app.yaml", &config("a", "one"))]);
    let mut watched = Watched::new(folder.path());
    fs::write(folder.path().join("access.log"), "GET /").unwrap();
    assert!(!watched.1.wait_for(Duration::from_millis(200)));
}
