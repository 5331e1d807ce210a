//! An example of a loadable coll component: long broadcasts pass in segments along a chain of the ranks.

use rmpi_plugin::LoadableColl;
use rmpi_plugin::base::Result;
use rmpi_plugin::coll::{Call, Form, Function, Module, Outcome, Peers, Team};
use rmpi_plugin::mca::{Component, Param, Settings};

static SEGMENT: Param<usize> =
    Param::new("coll_chain_segment", 64 << 10, "The bytes in one message. Shorter broadcasts are declined.")
        .range(1, 1 << 30);
static COMPONENT: Component =
    Component::new("coll", "chain", 50, "Passes long broadcasts along a chain.").params(&[&SEGMENT]);

struct Chain {
    segment: usize,
}

impl Module for Chain {
    async fn offer<T: Team>(&self, peers: Peers<'_, T>, call: &Call, _: Form) -> Result<Outcome> {
        // All ranks must decline alike, so only what they share may decide.
        let (data, chain) = match call {
            Call::Bcast(data, root) if data.len() >= self.segment => (data, peers.rotated(root.index())),
            _ => return Ok(Outcome::Declined),
        };
        let mut departures = chain.batch();
        for start in (0..data.len()).step_by(self.segment) {
            let segment = data.range(start..data.len().min(start + self.segment));
            if chain.rank() > 0 {
                chain.recv(chain.rank() - 1, &segment).await;
            }
            (&mut departures).await;
            if chain.rank() + 1 < chain.size() {
                departures.push(chain.send(chain.rank() + 1, &segment));
            }
        }
        departures.await;
        Ok(Outcome::Done)
    }
}

impl LoadableColl for Chain {
    const COMPONENT: &Component = &COMPONENT;
    const FUNCTIONS: &[Function] = &[Function::Bcast];

    fn open(settings: &Settings) -> Result<Self> {
        Ok(Self { segment: settings.get(&SEGMENT) })
    }
}

rmpi_plugin::export_coll!(Chain);
