//! `pretend NODES RANKS_PER_NODE PROGRAM...` runs a program as rank 0 of a job whose other ranks do not exist, to
//! measure what `MPI_Init` costs at a size that no test machine has.

use std::error::Error;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{env, io, thread};

use rmpi_boot::frame::{self, Inbox};
use rmpi_boot::{Block, JOB_VARIABLE, Locality, NodeMap, local};
use rmpi_boot_rmpirun::wire::{Reply, Request, Welcome};

fn serve(listener: &UnixListener, nodes: u32, each: u32) -> io::Result<()> {
    let (socket, memory, mut inbox) = (listener.accept()?.0, rmpi_boot::node_memory()?, Inbox::default());
    let welcome = Welcome {
        map: NodeMap(vec![Block { first: 0, nodes, each, rounds: 1 }]),
        neighbours: (0..each).map(|rank| (rank, Locality::default())).collect(),
        node_cpus: each as usize,
        numa_nodes: 1,
        ..Welcome::default()
    };
    loop {
        let (reply, file) = match inbox.receive(socket.as_fd(), true)? {
            Request::Hello { .. } => (Reply::Welcome(welcome.clone()), Some(memory.as_fd())),
            Request::Fence { vote } => (Reply::Fenced(vote), None),
            Request::Lookup { .. } => (Reply::Value(None), None),
            Request::Abort { cause, .. } => return Err(io::Error::other(cause)),
            _ => continue,
        };
        frame::send(socket.as_fd(), &reply, file)?;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<_> = env::args().skip(1).collect();
    let [nodes, each, program, arguments @ ..] = &words[..] else {
        return Err("usage: pretend NODES RANKS_PER_NODE PROGRAM [ARGUMENTS]".into());
    };
    let (nodes, each, (name, listener)) = (nodes.parse()?, each.parse()?, local::listen("rmpi-pretend-")?);
    let server = thread::spawn(move || serve(&listener, nodes, each));
    if Command::new(program).args(arguments).env(JOB_VARIABLE, format!("{name}:0")).status()?.success() {
        return Ok(());
    }
    Err(format!("{program} failed: {:?}", server.is_finished().then(|| server.join())).into())
}
