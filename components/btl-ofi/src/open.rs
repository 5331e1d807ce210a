//! Opens a lane, with sizes that suit its provider.

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use libfabric_sys::Api;
use rmpi_base::{Result, bail};
use rmpi_boot::Boot;
use rmpi_btl::Limits;
use rmpi_mca::Settings;

use crate::card::Card;
use crate::fabric::{Endpoint, Offer};
use crate::link::Links;
use crate::params::{EAGER_LIMIT, LIBRARY, TIMEOUT};
use crate::pool::{Pool, Shape};
use crate::progress::{Pulse, Watchdog};
use crate::remote::Remote;
use crate::select::Choice;
use crate::transport::{Lane, Ofi};
use crate::{guest, wire};

/// The sizes for a kind of provider.
struct Profile {
    shape: Shape,
    eager: usize,
}

/// Each message costs a system call, so they are long. Sockets do the buffering, so few receives are enough.
const TCP: Profile = Profile { shape: Shape { slot: 257 << 10, receives: 4, sends: 64, copies: 64 }, eager: 256 << 10 };
/// All slots are pinned, and a longer message would start a rendezvous inside `ofi_rxm`.
const RDMA: Profile =
    Profile { shape: Shape { slot: 16 << 10, receives: 128, sends: 96, copies: 64 }, eager: 32 << 10 };

/// From this length on, TCP takes a body from where it lies. The kernel copies it anyway.
const BORROW_FROM: usize = 24 << 10;

impl Ofi {
    /// Opens an endpoint and publishes its address. After the job's next fence it reaches the same `lane` of any rank.
    pub fn open(settings: &Settings, boot: &'static dyn Boot, lane: usize) -> Result<Self> {
        guest::contained(boot.job().size(), || Self::on(guest::load(&settings.get(&LIBRARY))?, settings, boot, lane))
    }

    pub(crate) fn on(api: Api, settings: &Settings, boot: &'static dyn Boot, lane: usize) -> Result<Self> {
        let choice = Choice::new(settings, boot.job(), lane)?;
        let lane = choice.first(api, |offer, spares| Lane::open(offer, spares, settings, boot, lane))?;
        if choice.deserves_notice(&lane.endpoint.offer) {
            eprintln!(
                "rmpi: no RDMA network is usable, so nodes talk over TCP: {}. --mca btl_ofi_provider_include tcp hides \
                 this notice.",
                lane.endpoint.offer
            );
        }
        Ok(Self { lane: ManuallyDrop::new(lane), owner: std::process::id() })
    }

    /// The provider, the devices and libfabric's version.
    pub fn describe(&self) -> String {
        let offer = &self.lane.endpoint.offer;
        let (major, minor) = offer.release();
        let spares: String = self.lane.spares.iter().map(|spare| format!(" and {}", spare.offer.device)).collect();
        format!("{offer}{spares}, libfabric {major}.{minor}")
    }
}

impl Lane {
    fn open(
        offer: Offer,
        spares: &[&Offer],
        settings: &Settings,
        boot: &'static dyn Boot,
        lane: usize,
    ) -> Result<Self> {
        let job = boot.job();
        let Profile { mut shape, eager } = if offer.is_tcp() { TCP } else { RDMA };
        shape.slot = shape.slot.min(offer.max_message) & !7;
        shape.receives = shape.receives.min(offer.max_receives);
        if shape.slot < 512 || shape.receives == 0 {
            bail!(Other, "it takes only {} receives of {} bytes", shape.receives, offer.max_message);
        }
        let eager = Some(settings.get(&EAGER_LIMIT)).filter(|&limit| limit > 0).unwrap_or(eager);
        let limits = Limits { max_body: shape.slot - wire::ENVELOPE - wire::footprint(0), eager };

        let endpoint = Endpoint::open(offer, job.size(), shape.operations())?;
        // A job runs without a further rail that does not open.
        let open_spare = |offer: &&Offer| Endpoint::open(offer.try_clone().ok()?, job.size(), shape.copies).ok();
        let spares: Vec<_> = spares.iter().filter_map(open_spare).collect();
        let addresses = [&endpoint].into_iter().chain(&spares).map(Endpoint::name).collect::<Result<_>>()?;
        let offer = &endpoint.offer;
        let gathers = offer.is_tcp() && offer.max_parts >= 2 && !endpoint.registers_local();
        let family = offer.ip.map_or("", |ip| if ip.is_ipv4() { " over IPv4" } else { " over IPv6" });
        let terms =
            format!("{}{family} (format {}, slot {}, eager {eager})", offer.provider, wire::VERSION, shape.slot);
        let card = Card { terms, place: format!("{} [{offer}]", rmpi_boot::host_name()), addresses };

        let mut seal = wire::Seal::new(&job.secret, job.me, lane);
        // SAFETY: here and in a `Lane`, the registration is dropped first.
        let (pool, registration) = unsafe { Pool::new(shape, &endpoint, &mut seal) }?;
        let mut lane = Self {
            links: Links::new(boot, lane, card)?,
            remote: Remote::new(shape.copies),
            _registration: registration,
            endpoint,
            spares,
            pool,
            seal,
            limits,
            unposted: (0..shape.receives).collect(),
            free: (0..shape.sends).rev().collect(),
            cold: (0, Instant::now()),
            destination: vec![None; shape.sends],
            loans: vec![Vec::new(); shape.sends],
            borrows_from: if gathers { BORROW_FROM } else { usize::MAX },
            waiting: Vec::new(),
            ended: Default::default(),
            round: 1,
            pulse: Pulse::default(),
            watchdog: Watchdog::new(Duration::from_secs(settings.get(&TIMEOUT))),
            failed: false,
        };
        lane.post_receives()?;
        Ok(lane)
    }
}
