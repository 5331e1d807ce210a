use rmpi_mca::{Registry, Settings};

use super::*;
use crate::{ALGORITHMS, COMPONENT, Tuned, UNUSED_PARAMS};

const NATIVE: &str =
    "# Measured.\nrmpi-rules 1\nalltoall 8- any 1K- linear_sync requests=6\nalltoall 4- any any pairwise\n";
const CLASSIC: &str = "rule-file-version-2\n1 # collectives\n3\n2\n4 1\n0 2 0 0\n8 2\n0 2 0 0\n8192 4 0 0 6\n";
const JSON: &str = r#"{"rule_file_version": 3, "module": "tuned", "collectives": {
  "reducescatter": [],
  "alltoall": [
    {"comm_size_min": 8, "comm_size_max": "inf", "comm_rank_distribution": "any", "rules": [
      {"msg_size_min": 8192, "alg": "linear_sync", "reqs": 6},
      {"alg": 2}]},
    {"comm_size_min": 4, "rules": [{"alg": "pairwise"}]}]}}
"#;

fn facts(function: Function, ranks: usize, bytes: usize) -> Facts {
    Facts { function, ranks, layout: Layout::SingleNode, consecutive: true, bytes, unit: 1, commutative: true }
}

fn tuned(pairs: &[(&str, &str)]) -> Result<Tuned> {
    let registry = Registry { foreign_params: &[UNUSED_PARAMS], ..Registry::new(&[&COMPONENT]) };
    Tuned::new(&Settings::from_pairs(&registry, pairs)?, |_| ())
}

#[test]
fn the_formats_agree_however_they_are_saved() {
    for text in [NATIVE, CLASSIC, JSON] {
        let saved = format!("\u{feff}\r\n{}", text.trim_end().to_uppercase().replace('\n', " \r\n").replace(' ', "\t"));
        for text in [text, &saved] {
            let rules = Rules::parse("file", text).unwrap();
            let chosen = |ranks, bytes| {
                let facts = facts(Function::Alltoall, ranks, bytes);
                rules.matching(&facts).next().and_then(|rule| rule.choice).map(|choice| choice.to_string())
            };
            assert_eq!(chosen(3, 1 << 20), None, "{text}");
            assert_eq!(chosen(7, 1 << 20).unwrap(), "pairwise");
            assert_eq!(chosen(8, 1023).unwrap(), "pairwise");
            assert_eq!(chosen(8, 1024).unwrap(), "linear_sync requests=6");
        }
    }
}

#[test]
fn a_fault_names_file_line_and_cause() {
    for (text, expected) in [
        (NATIVE.replace("rules 1", "rules 2"), "f, line 2: expected \"rmpi-rules 1\""),
        (NATIVE.replace("1K-", "1Q-"), "f, line 3: \"1Q\" is not a whole number"),
        (NATIVE.replace("4-", "4-2"), "f, line 4: the range from 4 to 2 is empty"),
        (NATIVE.replace("alltoall 4", "altoall 4"), "f, line 4: there is no collective \"altoall\"; did you mean"),
        (NATIVE.replace("pairwise", "ring"), "f, line 4: alltoall has no algorithm \"ring\": expected linear (1)"),
        (NATIVE.replace("rmpi-rules 1", ""), "f, line 3: expected \"rmpi-rules 1\""),
        (CLASSIC.replace("8 2", "8 3"), "f, line 9: the file ends where a message size should be"),
        (CLASSIC.replace("8 2", "8 1"), "f, line 9: \"8192\" follows the last rule"),
        (CLASSIC.replace("8192", "0"), "f, line 9: sizes must ascend"),
        (CLASSIC.replace("\n3\n", "\n22\n"), "f, line 3: no collective has the number 22"),
        (JSON.replace("\"alg\": 2}", "\"alg\": 2},"), "f, line 6: not valid JSON"),
        (JSON.replace("\"alg\": 2", "\"alg\": 9"), "f, line 6: alg: alltoall has no algorithm \"9\""),
        (JSON.replace("reqs", "req"), "f, line 5: unknown key \"req\""),
        (NATIVE.replace('#', "#\0"), "f, line 1: this is not UTF-8 text"),
        (String::new(), "f, line 1: the file ends"),
    ] {
        let message = Rules::parse("f", &text).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
    let missing = tuned(&[("coll_tuned_dynamic_rules_filename", "/nonexistent/rules")]).err().unwrap();
    assert!(missing.to_string().starts_with("cannot read the rules file /nonexistent/rules"));
}

#[test]
fn damaged_files_are_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for text in [NATIVE, CLASSIC, JSON].iter().cycle().take(6000) {
        let mut bytes = text.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let pieces: [&[u8]; 8] = [b"", b"\n", b"-", b"\"", b"[", b"\xff", b"0", b"18446744073709551615"];
            bytes.splice(at..bytes.len().min(at + random.usize(..3)), pieces[random.usize(..8)].iter().copied());
        }
        if let Err(error) = Rules::parse("f", &String::from_utf8_lossy(&bytes)) {
            assert!(error.to_string().starts_with("f, line "), "{error}");
        }
    }
}

#[test]
fn written_rules_read_back() {
    let all = |rules: &Rules| -> Vec<_> {
        Function::ALL
            .iter()
            .flat_map(|&function| rules.of(function))
            .map(|rule| Rule { line: 0, ..rule.clone() })
            .collect()
    };
    let rules = all(Rules::built_in());
    assert_eq!(all(&Rules::parse("f", &Rules::write(&rules)).unwrap()), rules);
}

#[test]
fn the_defaults_decide_every_call() {
    for algorithm in ALGORITHMS {
        let last = Rules::built_in().of(algorithm.function).last().unwrap();
        assert_eq!((&last.ranks, last.layout, &last.bytes), (&(0..=usize::MAX), None, &(0..=usize::MAX)));
        assert_eq!(last.choice.unwrap().algorithm.needs, []);
    }
}

#[test]
fn every_name_and_number_forces_its_algorithm() {
    for algorithm in ALGORITHMS {
        let param = format!("coll_tuned_{}_algorithm", algorithm.function.name());
        let facts = Facts { layout: Layout::Mixed, ..facts(algorithm.function, 8, 64) };
        for word in algorithm.names.iter().flat_map(|(name, number)| [name.to_string(), number.to_string()]) {
            assert_eq!(tuned(&[(&param, &word)]).unwrap().decide(&facts).unwrap().algorithm, algorithm);
        }
    }
}

#[test]
fn a_decision_is_explained() {
    let forced = [("coll_tuned_reduce_algorithm", "chain"), ("coll_tuned_reduce_algorithm_segmentsize", "8k")];
    let reduce = facts(Function::Reduce, 6, 64);
    assert_eq!(tuned(&forced).unwrap().explain(&reduce), "chain fanout=4 segment=8192 (forced)");
    let off = tuned(&[forced[0], ("coll_tuned_use_dynamic_rules", "0")]).unwrap();
    assert!(off.explain(&reduce).contains("(the built-in rules, line "));
    let why = tuned(&[("coll_tuned_allgather_algorithm", "3")]).unwrap().explain(&facts(Function::Allgather, 6, 64));
    assert!(why.starts_with("not recursive_doubling (forced), which needs a power of two ranks; "), "{why}");
}
