//! What a rank and `rmpirun` say to each other, over an abstract Unix stream socket.
//!
//! A frame is a 32-bit little-endian length and a message in postcard's encoding. The rank speaks first, with
//! [`Request::Hello`], whose encoding never changes. Only `Hello`, `Fence` and `Lookup` are answered.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Changes whenever a message does.
pub const VERSION: u32 = 1;
/// The most bytes in a published key and value together, or in the cause of an abort.
pub const VALUE_LIMIT: usize = 64 << 10;
const FRAME_LIMIT: usize = 16 << 20;

/// From a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the arguments of `Boot`'s methods")]
pub enum Request {
    Hello { version: u32, rank: u32 },
    Publish { key: String, value: Vec<u8> },
    Fence { vote: u32 },
    Lookup { peer: u32, key: String },
    Active(bool),
    Abort { code: i32, cause: String },
}

/// From the launcher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The caller is the rank. The node's memory comes with this frame.
    Welcome(Welcome),
    /// Another process is the rank, and the caller merely inherited its environment.
    Taken,
    /// All ranks have reached the fence; this is the least vote.
    Fenced(u32),
    /// The answer to a lookup.
    Value(Option<Vec<u8>>),
}

/// A `Job` on the wire.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of `Job`")]
pub struct Welcome {
    pub node_of: Vec<u32>,
    pub neighbours: Vec<(u32, [Option<u32>; 7])>,
    pub node_cpus: usize,
    pub numa_nodes: usize,
    pub app: u32,
    pub universe: u32,
    pub secret: [u8; 16],
}

fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Sends `message` and any `file`. A closed socket is an error, never a SIGPIPE.
pub fn send(socket: BorrowedFd, message: &impl Serialize, mut file: Option<BorrowedFd>) -> io::Result<()> {
    let frame = frame(message)?;
    let mut rest = &frame[..];
    while !rest.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let files = file.take();
        let mut control = SendAncillaryBuffer::new(&mut space);
        if files.is_some() {
            control.push(SendAncillaryMessage::ScmRights(files.as_slice()));
        }
        let sent = retry_on_intr(|| sendmsg(socket, &[IoSlice::new(rest)], &mut control, SendFlags::NOSIGNAL))?;
        rest = &rest[sent..];
    }
    Ok(())
}

/// What has arrived on a socket and is not yet decoded.
#[derive(Debug, Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// The last descriptor that arrived. It closes on exec.
    pub file: Option<OwnedFd>,
}

impl Inbox {
    /// The next message. Unless `wait` is set, the lack of a whole one is `WouldBlock`.
    pub fn receive<T: DeserializeOwned>(&mut self, socket: BorrowedFd, wait: bool) -> io::Result<T> {
        let flags = RecvFlags::CMSG_CLOEXEC | if wait { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
        loop {
            if let Some(message) = self.decode()? {
                return Ok(message);
            }
            let mut chunk = [0; 4096];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let length =
                retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(&mut chunk)], &mut control, flags))?.bytes;
            if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() {
                self.file = files.next();
            }
            if length == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.bytes.extend(&chunk[..length]);
        }
    }

    fn decode<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.bytes.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > FRAME_LIMIT {
            return Err(ErrorKind::InvalidData.into());
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(|_| ErrorKind::InvalidData)?;
        self.bytes.drain(..4 + length);
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_decodes_only_when_whole() {
        let request = Request::Publish { key: "address".into(), value: vec![7; 300] };
        let mut inbox = Inbox::default();
        for byte in frame(&request).unwrap() {
            assert_eq!(inbox.decode::<Request>().unwrap(), None);
            inbox.bytes.push(byte);
        }
        assert_eq!(inbox.decode().unwrap(), Some(request));
        assert!(inbox.bytes.is_empty());
    }

    #[test]
    fn random_frames_are_refused_or_survive_a_round_trip() {
        fn check<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(bytes: &[u8]) {
            let decode = |bytes| Inbox { bytes, file: None }.decode::<T>();
            match decode(bytes.to_vec()) {
                Ok(Some(message)) => assert_eq!(decode(frame(&message).unwrap()).unwrap(), Some(message)),
                other => assert_eq!(other.unwrap_err().kind(), ErrorKind::InvalidData),
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let length = random.u32(..48);
            let mut bytes = length.to_le_bytes().to_vec();
            bytes.extend((0..length).map(|_| if random.bool() { random.u8(..6) } else { random.u8(..) }));
            check::<Request>(&bytes);
            check::<Reply>(&bytes);
        }
        check::<Request>(&u32::MAX.to_le_bytes());
    }
}
