//! Parameters by flag, environment and file, as `rmpirun` and `rmpi-info` take them.

use std::fs;
use std::process::Command;

use crate::{Outcome, Run, command, job, rmpirun};

fn info(words: &str) -> Command {
    let mut command = command(env!("CARGO_BIN_EXE_rmpi-info"));
    command.args(words.split_whitespace());
    command
}

/// Runs `command` with `content` as the user's parameter file.
fn with_file(mut command: Command, content: impl AsRef<[u8]>) -> Outcome {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir_all(home.path().join(".config/rmpi")).unwrap();
    fs::write(home.path().join(".config/rmpi/mca-params.conf"), content).unwrap();
    command.env("HOME", home.path()).env_remove("XDG_CONFIG_HOME").env_remove("RMPI_MCA_mca_base_param_files").run()
}

#[test]
fn mistakes_are_reported_once_from_every_source() {
    for (name, value, status, part) in [
        ("btl_base_verbos", "1", 0, "did you mean btl_base_verbose?"),
        ("btl_base_verbose", "lots", 2, "expected a number"),
        ("btl_vader_priority", "high", 2, "expected a whole number"),
        ("btl", "ofi,shm", 2, "did you mean sm?"),
        ("btl", "^ofii", 2, "did you mean ofi?"),
        ("btl", "sm,^ofi", 2, "only come first"),
        ("btl", "openib,self", 0, "uses ofi"),
        ("pml", "ucx", 0, "uses ob1"),
        ("pml", "^ob1", 2, "no pml component is left"),
        ("mtl", "psm2", 0, "no effect"),
    ] {
        rmpirun(&format!("-n 3 --mca {name} {value} true")).run().says(status, &[part]);
        rmpirun(&format!("-n 3 -x RMPI_MCA_{name}={value} true")).run().says(status, &[part]);
        rmpirun("-n 3 true").env(format!("OMPI_MCA_{name}"), value).run().says(status, &[part]);
        with_file(rmpirun("-n 3 true"), format!("{name} = {value}")).says(status, &[part]);
    }
    rmpirun("--mca btl sm --mca btl ofi true").run().says(2, &["twice"]);
}

#[test]
fn lines_pasted_from_open_mpi_work_quietly() {
    for (flags, allowed) in [
        ("--mca btl vader,self --mca pml ob1 --mca btl_vader_single_copy_mechanism none", "self sm"),
        ("--mca btl tcp --mca btl_tcp_if_include lo", "ofi self"),
        ("--mca btl ^openib,uct --mca pml ^ucx --mca osc ^ucx --mca coll ^hcoll", "ofi self sm"),
        ("--mca btl ^^ofi,self --mca btl_base_warn_component_unused 0 --mca mpi_yield_when_idle 1", "self sm"),
        ("--mca btl_sm_priority -1 --mca rmaps_base_oversubscribe 1", "ofi self"),
    ] {
        let outcome = info(&format!("--parsable {flags}")).run();
        let names =
            outcome.lines().into_iter().filter_map(|it| it.strip_prefix("mca:btl:")?.strip_suffix(":allowed:true"));
        assert_eq!(names.collect::<Vec<_>>().join(" "), allowed, "{flags}");
    }
    assert!(info("--mca btl tcp").run().out.contains("btl_ofi_provider_include = tcp (implied"));
    assert!(!info("--mca btl tcp,openib").run().out.contains("implied"));
}

#[test]
fn the_strongest_source_wins_and_is_shown() {
    let variables = [("OMPI_MCA_btl_sm_priority", "2"), ("RMPI_MCA_btl_vader_priority", "0x3")];
    for (flags, count, shown) in [
        ("", 0, "1024 (/"),
        ("", 1, "2 (environment variable OMPI_MCA_btl_sm_priority)"),
        ("", 2, "3 (environment variable RMPI_MCA_btl_vader_priority)"),
        ("--mca btl_sm_priority 4", 2, "4 (command line)"),
    ] {
        let mut command = info(flags);
        command.envs(variables[..count].iter().copied());
        let outcome = with_file(command, "btl_sm_priority = 1k\n");
        assert!(outcome.out.contains(&format!("btl_sm_priority = {shown}")), "{outcome:?}");
    }
    let mut ranks = job("-n 1 --mca btl_vader_priority 4", r#""$INFO" | grep -o 'priority = ...'"#);
    ranks.env("RMPI_MCA_btl_sm_priority", "2").env("INFO", env!("CARGO_BIN_EXE_rmpi-info"));
    assert_eq!(ranks.run().lines(), ["priority = 4 ("]);
}

#[test]
fn files_read_as_users_save_them() {
    let outcome = with_file(
        info(""),
        b"\xef\xbb\xbfbtl=ofi\r\n\r\n# caf\xe9\r\n\tBTL\t= \"Sm, self\"  # why\r\nbtl_sm_priority=7",
    );
    assert!(outcome.err.is_empty() && outcome.out.contains("btl = Sm, self (") && outcome.out.contains("conf:5)"));
    with_file(info(""), "\nbtl sm\n").says(2, &["mca-params.conf:2", "name = value"]);
    with_file(info(""), b"\xff\xfeb\0t\0l\0=\0").says(2, &["mca-params.conf:1", "UTF-8"]);
    info("").env("RMPI_MCA_mca_base_param_files", "/dev/zero").run().says(2, &["larger than"]);
    info("").env("RMPI_MCA_mca_base_param_files", "/no/such.conf").run().says(2, &["/no/such.conf"]);
}

#[test]
fn info_narrows_to_what_is_asked() {
    let sm = info("--param btl vader --level 9").run().out;
    assert!(sm.contains("btl_sm_priority = ") && !sm.contains("btl_ofi"), "{sm}");
    let all = info("--all").run().out;
    assert!(["Components", "btl_ofi_priority = ", "hwthread"].iter().all(|part| all.contains(part)), "{all}");
    info("--param blt all").run().says(2, &["did you mean btl?"]);
}

#[test]
fn the_manual_lists_the_parameters_of_this_build() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/parameters.md");
    let page = fs::read_to_string(path).unwrap();
    let wanted = page.split("## Reference").next().unwrap().to_owned() + &info("--markdown").run().out;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, wanted).unwrap();
    }
    assert!(page == wanted, "docs/parameters.md is stale: run `UPDATE_DOCS=1 cargo test -p rmpi-launcher manual`");
}
