//! The collectives, through the C functions and the parameters. The simulator tests the algorithms.

use std::path::Path;

use rmpi_tests::{case, fail, passes_everywhere, succeed};

#[test]
fn every_collective_works_in_every_form() {
    for (which, ranks) in
        [("every_form", 1), ("every_form", 5), ("neighbours", 1), ("neighbours", 2), ("between_groups", 5)]
    {
        passes_everywhere("coll", which, ranks);
        succeed(&mut case("coll", which, ranks, &[("coll", "basic"), ("pml_ob1_buffering", "0")]));
    }
}

#[test]
fn every_collective_works_with_large_counts() {
    for which in ["every_form", "neighbours"] {
        succeed(&mut case("coll_large", which, 3, &[]));
    }
}

#[test]
fn unusual_arguments_work_and_bad_ones_are_refused() {
    for which in ["persistent_in_any_order", "from_bottom", "far_displacements", "bad_arguments"] {
        succeed(&mut case("coll", which, 3, &[]));
    }
}

fn rules_file(name: &str, text: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

#[test]
fn the_verbose_setting_says_which_algorithm_ran_and_why() {
    let path = rules_file("good.rules", "rmpi-rules 1\nallreduce any any any ring\n");
    let parameters = [
        ("coll_tuned_verbose", "1"),
        ("coll_tuned_dynamic_rules_filename", &path),
        ("coll_tuned_bcast_algorithm", "3"),
    ];
    let output = case("coll", "every_form", 3, &parameters).output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{report}");
    for line in [
        &format!("rmpi: allreduce of 12 bytes on 3 ranks: ring ({path}, line 2)\n"),
        "rmpi: bcast of 12 bytes on 3 ranks: pipeline (forced)\n",
    ] {
        assert_eq!(report.matches(line).count(), 1, "{report}");
    }
}

#[test]
fn a_bad_rules_file_stops_the_job_at_its_start() {
    let path = rules_file("bad.rules", "rmpi-rules 1\n\nbcast any any any rign\n");
    let (_, message) = fail(&mut case("coll", "every_form", 2, &[("coll_tuned_dynamic_rules_filename", &path)]));
    assert!(message.contains(&format!("{path}, line 3: bcast has no algorithm \"rign\"")), "{message}");
}
