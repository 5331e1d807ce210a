//! The table against the header, and a transport through both sides of it. Whole jobs test the rest.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use rmpi_base::{Peer, Result, bail};
use rmpi_btl::{Body, Btl, Copied, Direction, Header, Key, Limits, Post, Region, Route, Sink, Transfer, Urgency, Wake};
use rmpi_btl_self::Loopback;
use rmpi_coll::{Form, Function};
use rmpi_mca::{Component, Param, Registry, Settings};

use crate::host::{Plugin, Transport};
use crate::{Job, LoadableBtl, table};

#[test]
fn the_header_describes_the_table() {
    let mut facts = table::layout();
    let mut constant = |name: &str, value: usize| facts.push((format!("RMPI_{}", name.to_uppercase()), value));
    constant("component_version", table::VERSION as usize);
    for &function in Function::ALL.iter().filter(|&&function| table::Coll::FUNCTIONS & 1 << function as u32 != 0) {
        constant(function.name(), function as usize);
    }
    table::POSTS.iter().enumerate().for_each(|(number, post)| constant(&format!("post_{post:?}"), number));
    table::COPIES.iter().enumerate().for_each(|(number, copied)| constant(&format!("copied_{copied:?}"), number));
    table::FORMS.iter().enumerate().for_each(|(number, form): (_, &Form)| constant(&format!("{form:?}"), number));
    macro_rules! named {
        ($($name:ident)*) => { $(constant(stringify!($name), table::$name as usize);)* };
    }
    named!(WAKE_NOW WAKE_READABLE WAKE_TIMER CALL_DONE CALL_DECLINED CALL_WAITS PARAM_TEXT PARAM_BOOL PARAM_INT);

    let mut compiler = Command::new("cc");
    compiler.args(
        "-std=c11 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -include include/rmpi_component.h -xc -".split(' '),
    );
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    let checks =
        facts.iter().map(|(expression, value)| format!("_Static_assert({expression} == {value}, \"{expression}\");\n"));
    compiler.stdin.take().unwrap().write_all(checks.collect::<String>().as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}

static SPLIT: Param<usize> = Param::new("btl_echo_split", 3, "How many bytes the receiver reads.");
static COMPONENT: Component = Component::new("btl", "echo", 7, "Talks to itself.").params(&[&SPLIT]);

/// btl-self, with copies that end in the next poll and with failures on demand.
struct Echo {
    inner: Loopback,
    job: Job,
    split: usize,
    ended: Vec<u64>,
}

impl LoadableBtl for Echo {
    const COMPONENT: &Component = &COMPONENT;

    fn open(settings: &Settings, job: Job) -> Result<Self> {
        job.publish(&[job.lane() as u8; 1000])?;
        Ok(Self { inner: Loopback::new(job.me()), job, split: settings.get(&SPLIT), ended: Vec::new() })
    }

    fn reaches(&mut self, peer: Peer) -> Result<bool> {
        Ok(self.job.lookup(peer)? == [2; 1000] && self.job.node_of() == [0])
    }
}

impl Btl for Echo {
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_body: 300, eager: 400 }
    }

    fn send(&mut self, to: Peer, header: Header, body: impl Body, urgency: Urgency) -> Result<Post> {
        match header.kind {
            0 => bail!(Other, "the line is down"),
            1 => panic!("on demand"),
            _ => self
                .inner
                .send(to, header, body, urgency)
                .map(|post| if urgency == Urgency::Soon { Post::Held } else { post }),
        }
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool> {
        for token in self.ended.drain(..) {
            sink.copied(token, if token == 13 { Err(rmpi_base::error!(Other, "unlucky")) } else { Ok(()) });
        }
        self.inner.poll(sink)
    }

    fn needs_poll(&self) -> bool {
        !self.ended.is_empty()
    }

    fn prepare_sleep(&mut self) -> Result<Wake> {
        Ok(if self.inner.is_empty() { Wake::Readable(9) } else { Wake::Now })
    }

    unsafe fn expose(&mut self, peer: Peer, base: *mut u8, len: usize, access: Direction) -> Option<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.expose(peer, base, len, access) }.filter(|_| len > 0)
    }

    fn withdraw(&mut self, _: Peer, _: Region) {
        self.split = 0;
    }

    fn route(&mut self, _: Peer, _: &Key, _: *mut u8, _: usize) -> Route {
        if self.split == 0 { Route::Frames } else { Route::Split(self.split) }
    }

    unsafe fn copy(&mut self, peer: Peer, transfer: Transfer) -> Result<Copied> {
        self.ended.push(transfer.token);
        // SAFETY: the caller's promise.
        unsafe { self.inner.copy(peer, transfer) }.map(|_| Copied::Later)
    }
}

crate::export_btl!(Echo);

#[derive(Default)]
struct Seen(Vec<String>);

impl Sink for Seen {
    fn frame(&mut self, from: Peer, header: Header, body: &[u8]) {
        self.0.push(format!("{from} {} {:?} {body:?}", header.kind, header.words));
    }

    fn copied(&mut self, token: u64, outcome: Result<()>) {
        self.0.push(format!("{token} {:?}", outcome.map_err(|failure| failure.to_string())));
    }
}

#[test]
fn a_transport_is_the_same_through_the_table() -> Result<()> {
    // SAFETY: the macro has written the table.
    let plugin: &Plugin = Box::leak(Box::new(unsafe { Plugin::of(rmpi_component(), Path::new("echo.so")) }?));
    let settings = Settings::from_pairs(&Registry::new(&[plugin.component]), &[("btl_echo_split", "2")])?;
    let (boot, me) = (Box::leak(rmpi_boot_singleton::connect()?.unwrap()), Peer(0));
    let mut btl = Transport::open(plugin, &settings, boot, 2)?;
    assert!(!btl.reaches(me)?);
    boot.fence(0)?;
    assert!(btl.reaches(me)?);
    assert_eq!((btl.limits(me), btl.prepare_sleep()?), (Limits { max_body: 300, eager: 400 }, Wake::Readable(9)));

    let mut send = |kind, urgency| btl.send(me, Header { kind, words: [5, 6] }, &[7, 8][..], urgency);
    assert_eq!((send(2, Urgency::Now)?, send(3, Urgency::Soon)?), (Post::Done, Post::Held));
    assert_eq!(send(0, Urgency::Now).unwrap_err().to_string(), "btl echo (echo.so): the line is down");
    assert_eq!(send(1, Urgency::Now).unwrap_err().to_string(), "btl echo (echo.so): it panicked");
    assert_eq!(btl.prepare_sleep()?, Wake::Now);

    let (mut remote, mut local) = ([1, 2, 3, 4], [0, 9]);
    // SAFETY: both arrays outlive the region and the transfers.
    let region = unsafe {
        assert!(btl.expose(me, remote.as_mut_ptr(), 0, Direction::Read).is_none());
        let region = btl.expose(me, remote.as_mut_ptr(), 4, Direction::Write).unwrap();
        for (direction, at, token) in [(Direction::Read, 0, 12), (Direction::Write, 1, 13)] {
            let transfer =
                Transfer { direction, local: &raw mut local[at], key: region.key, offset: 2 + at, len: 1, token };
            assert_eq!(btl.copy(me, transfer)?, Copied::Later);
        }
        region
    };
    let (key, mut seen) = (region.key, Seen::default());
    assert!(btl.needs_poll() && btl.poll(&mut seen)? && !btl.needs_poll());
    assert_eq!(seen.0, ["12 Ok(())", "13 Err(\"unlucky\")", "0 2 [5, 6] [7, 8]", "0 3 [5, 6] [7, 8]"]);
    assert_eq!((remote, local), ([1, 2, 3, 9], [3, 9]));
    assert_eq!([4, 2].map(|len| btl.route(me, &key, local.as_mut_ptr(), len)), [Route::Split(2), Route::Read]);
    btl.withdraw(me, region);
    assert_eq!(btl.route(me, &key, local.as_mut_ptr(), 2), Route::Frames);
    Ok(())
}
