//! coll-basic as a loadable component, so that every collective is tested through the table.

use rmpi_coll_basic::Basic;
use rmpi_plugin::LoadableColl;
use rmpi_plugin::base::{Result, bail};
use rmpi_plugin::coll::{Call, Form, Function, Module, Outcome, Peers, Team};
use rmpi_plugin::mca::{Component, Param, Settings};

static BCAST: Param<&str> = Param::new(
    "coll_mirror_bcast",
    "run",
    "What to do with a broadcast: run, fail or panic. With only, it fails and all else is declined.",
);
static COMPONENT: Component = Component::new("coll", "mirror", 90, "coll-basic, loaded.").params(&[&BCAST]);

struct Mirror(String);

impl Module for Mirror {
    async fn offer<T: Team>(&self, peers: Peers<'_, T>, call: &Call, form: Form) -> Result<Outcome> {
        match (call, self.0.as_str()) {
            (Call::Bcast(..), "fail" | "only") => bail!(Other, "it was told to fail"),
            (Call::Bcast(..), "panic") => panic!("it was told to panic"),
            (_, "only") => Ok(Outcome::Declined),
            _ => Basic.offer(peers, call, form).await,
        }
    }
}

impl LoadableColl for Mirror {
    const COMPONENT: &Component = &COMPONENT;
    const FUNCTIONS: &[Function] = Function::ALL;

    fn open(settings: &Settings) -> Result<Self> {
        Ok(Self(settings.get(&BCAST)))
    }
}

rmpi_plugin::export_coll!(Mirror);
