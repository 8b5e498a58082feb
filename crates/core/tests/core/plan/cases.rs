//! Whole trees. Each directory of tests/cases is one node; its README says how to add and regenerate one.

use super::*;
use std::fs;

/// The facts of a case, with the files that `apply` would read below its root.
fn facts_of(case: &Path) -> Facts {
    let mut facts: Facts = serde_json::from_str(&fs::read_to_string(case.join("facts.json")).unwrap()).unwrap();
    facts.files = read_tree(&case.join("root"));
    facts.programs.extend(facts.files.keys().filter(|path| path.contains("bin/")).cloned());
    let args = Service::merge("kubelet.service", &facts.files).args();
    facts.credentials.kubeconfig = args.last("kubeconfig").is_some_and(|path| facts.files.contains_key(path));
    facts
}

fn plan_of(case: &Path) -> Plan {
    let source = fs::read(case.join("config.toml")).or_else(|_| fs::read(case.join("user-data"))).unwrap();
    plan(&load(source).unwrap(), &facts_of(case)).unwrap()
}

/// The text of expected.txt: each file's mode as `ls -l` shows it, and then the warnings.
fn summary_of(plan: &Plan) -> String {
    let mut summary = String::new();
    for (path, file) in &plan.files {
        summary.push('-');
        for (index, letter) in "rwxrwxrwx".chars().enumerate() {
            let is_set = file.mode & (0o400 >> index) != 0;
            summary.push(if is_set { letter } else { '-' });
        }
        summary += &format!(" {path}\n");
    }
    for note in &plan.notes {
        summary += &format!("warning: {}\n", note.line());
    }
    summary
}

/// Rewrites the expected files that differ. A link to another case's file so stays for as long as it is right.
fn update(case: &Path, planned: &Files, summary: &str) {
    let place = |path: &str| case.join(format!("expected{path}"));
    for (path, text) in read_tree(&case.join("expected")) {
        if planned.get(&path) != Some(&text) {
            fs::remove_file(place(&path)).unwrap();
        }
    }
    for (path, text) in planned {
        let file = place(path);
        if file.exists() {
            continue;
        }
        if file.is_symlink() {
            fs::remove_file(&file).unwrap();
        }
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    fs::write(case.join("expected.txt"), summary).unwrap();
}

#[test]
fn each_case_plans_exactly_its_expected_tree() {
    let entries = fs::read_dir(CASES).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<PathBuf> = entries.filter(|path| path.join("facts.json").exists()).collect();
    cases.sort();
    assert!(!cases.is_empty(), "tests/cases holds no cases");

    for case in cases {
        println!("case {}", case.display());
        let plan = plan_of(&case);
        let planned: Files = plan.files.iter().map(|(path, file)| (path.clone(), file.contents.clone())).collect();
        let summary = summary_of(&plan);
        if std::env::var_os("UPDATE_CASES").is_some() {
            update(&case, &planned, &summary);
        }

        assert_eq!(summary, fs::read_to_string(case.join("expected.txt")).unwrap());
        let expected = read_tree(&case.join("expected"));
        assert_eq!(Vec::from_iter(planned.keys()), Vec::from_iter(expected.keys()));
        for (path, text) in &planned {
            assert_eq!(text, &expected[path], "{path}");
        }
    }
}
