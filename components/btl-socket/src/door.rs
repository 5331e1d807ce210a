//! A process's listening sockets, and where their callers are sent.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

use bytemuck::Zeroable;

use crate::address::{Address, Secret, interfaces};
use crate::call::{Hello, PATIENCE, Purpose, YES, require_same_user, tune};
use crate::talk::{MAGIC, is_closed, send_some, transfer};

/// The most callers that have yet to show a secret. More wait in the kernel's queue.
const STRANGER_LIMIT: usize = 128;
const BREATHER: Duration = Duration::from_millis(5);

/// Where other jobs call this process. It stays open until the process ends.
pub struct Door {
    /// What this process says that it is when it calls others.
    pub(crate) number: u64,
    state: Mutex<State>,
    /// Signals a change of the ports.
    called: Condvar,
    has_streams: AtomicBool,
    strangers: AtomicUsize,
    wake: fn(),
}

struct State {
    address: Address,
    /// The callers that wait at each open port.
    ports: HashMap<Secret, VecDeque<OwnedFd>>,
    /// Streams of frames that the transport has yet to take, with their senders' numbers.
    streams: Vec<(u64, OwnedFd)>,
    watchers: Vec<OwnedFd>,
    has_left: bool,
}

impl Door {
    /// Opens a door for this host alone. `wake` is called when the transport has new work. The door's threads inherit
    /// the signal mask of the thread that calls this or [`Door::open_to_network`].
    pub fn open(host: u64, number: u64, wake: fn()) -> io::Result<&'static Door> {
        let [name, _]: [u64; 2] = bytemuck::cast(rmpi_boot::random()?);
        let address = Address { host, name, secret: rmpi_boot::random()?, ..Address::zeroed() };
        let listener = UnixListener::bind_addr(&address.unix()?)?;
        let state =
            State { address, ports: HashMap::new(), streams: Vec::new(), watchers: Vec::new(), has_left: false };
        let door: &Door = Box::leak(Box::new(Door {
            number,
            state: Mutex::new(state),
            called: Condvar::new(),
            has_streams: AtomicBool::new(false),
            strangers: AtomicUsize::new(0),
            wake,
        }));
        door.listen(move || {
            listener.accept().and_then(|(socket, _)| require_same_user(&socket).map(|()| socket.into()))
        })?;
        Ok(door)
    }

    /// Listens on TCP too, unless it does: on the `wanted` interfaces, or else on all. A host without any has no effect.
    pub fn open_to_network(&'static self, wanted: &[String]) -> io::Result<()> {
        let mut state = self.state();
        if state.address.is_on_network() {
            return Ok(());
        }
        let ips = interfaces(wanted)?;
        let listener = match ips[..] {
            [] if wanted.is_empty() => return Ok(()),
            [] => return Err(io::Error::other(format!("no interface among {} is running", wanted.join(", ")))),
            [only] => TcpListener::bind((only, 0))?,
            _ if ips.iter().all(IpAddr::is_ipv4) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))?,
            _ => TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0))?,
        };
        let port = listener.local_addr()?.port();
        self.listen(move || tune(listener.accept()?.0))?;
        state.address.set_tcp(&ips, port);
        Ok(())
    }

    /// The way to this process.
    pub fn address(&self) -> Address {
        self.state().address
    }

    /// Opens a port, which has a secret of its own.
    pub fn open_port(&self) -> io::Result<Address> {
        let (secret, mut state) = (rmpi_boot::random()?, self.state());
        state.ports.insert(secret, VecDeque::new());
        Ok(Address { secret, ..state.address })
    }

    /// Closes a port, which fails the calls that wait at it. Returns whether it was open here.
    pub fn close_port(&self, port: &Address) -> bool {
        let was_open = self.state().ports.remove(&port.secret).is_some();
        self.called.notify_all();
        was_open
    }

    /// Waits for a caller of `port` that has not given up. `None` means that the port is not open here.
    pub fn accept(&self, port: &Address) -> Option<OwnedFd> {
        loop {
            let is_empty = |state: &mut State| state.ports.get(&port.secret).is_some_and(VecDeque::is_empty);
            let mut state = self.called.wait_while(self.state(), is_empty).unwrap_or_else(PoisonError::into_inner);
            let caller = state.ports.get_mut(&port.secret)?.pop_front()?;
            drop(state);
            if transfer(&caller, YES, &mut [0], Some(PATIENCE)).is_ok() {
                return Some(caller);
            }
        }
    }

    /// Closes all ports, and tells the watchers that the end of this process is no failure.
    pub fn leave(&self) {
        let mut state = self.state();
        state.has_left = true;
        state.ports.clear();
        state.watchers.drain(..).for_each(|watcher| _ = send_some(watcher, YES));
        self.called.notify_all();
    }

    /// Undoes [`Door::leave`] for those who start to watch from now on.
    pub fn come_back(&self) {
        self.state().has_left = false;
    }

    pub(crate) fn is_near(&self, other: &Address) -> bool {
        self.address().host == other.host
    }

    pub(crate) fn has_streams(&self) -> bool {
        self.has_streams.load(SeqCst)
    }

    pub(crate) fn take_streams(&self) -> Vec<(u64, OwnedFd)> {
        self.has_streams.store(false, SeqCst);
        mem::take(&mut self.state().streams)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each caller gets a thread for its handshake, so that a silent one holds up no other.
    fn listen(&'static self, accept: impl Fn() -> io::Result<OwnedFd> + Send + 'static) -> io::Result<()> {
        let start = |name: &str| thread::Builder::new().name(name.into());
        let admit = move || {
            let caller = accept()?;
            self.strangers.fetch_add(1, SeqCst);
            let greeter = start("rmpi-greeter").spawn(move || {
                // A caller that fails is hung up on, which is all that it may learn.
                let _ = self.greet(caller);
                self.strangers.fetch_sub(1, SeqCst);
            });
            greeter.inspect_err(|_| _ = self.strangers.fetch_sub(1, SeqCst))
        };
        let serve = move || {
            loop {
                if self.strangers.load(SeqCst) >= STRANGER_LIMIT || admit().is_err() {
                    thread::sleep(BREATHER);
                }
            }
        };
        start("rmpi-door").spawn::<_, ()>(serve).map(drop)
    }

    fn greet(&self, caller: OwnedFd) -> io::Result<()> {
        let (own, mut hello) = (self.address(), Hello::zeroed());
        transfer(&caller, bytemuck::bytes_of(&[MAGIC, own.name]), bytemuck::bytes_of_mut(&mut hello), Some(PATIENCE))?;
        // As one number, the secret is compared in the same time wherever it differs.
        let knows_us = u128::from_ne_bytes(hello.secret) == u128::from_ne_bytes(own.secret);
        let mut state = self.state();
        if knows_us && hello.purpose == Purpose::Frames as u64 {
            send_some(&caller, YES)?;
            state.streams.push((hello.from, caller));
            self.has_streams.store(true, SeqCst);
            (self.wake)();
        } else if knows_us && hello.purpose == Purpose::Watch as u64 {
            send_some(&caller, &YES.repeat(1 + usize::from(state.has_left)))?;
            state.watchers.retain(|watcher| !is_closed(watcher));
            state.watchers.push(caller);
        } else if let Some(callers) = state.ports.get_mut(&hello.secret)
            && hello.purpose == Purpose::Port as u64
        {
            send_some(&caller, YES)?;
            callers.retain(|caller| !is_closed(caller));
            callers.push_back(caller);
            self.called.notify_all();
        }
        Ok(())
    }
}
