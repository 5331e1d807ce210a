//! Messages on a Unix stream socket. A frame is a 32-bit little-endian length and a message in postcard's encoding.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FRAME_LIMIT: usize = 16 << 20;

/// The frame that carries `message`.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Sends `message` and any `file`. A closed socket is an error, never a SIGPIPE.
pub fn send(socket: BorrowedFd, message: &impl Serialize, mut file: Option<BorrowedFd>) -> io::Result<()> {
    let frame = encode(message)?;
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
            if let Some((message, size)) = decode(&self.bytes, FRAME_LIMIT)? {
                self.bytes.drain(..size);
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
}

/// The message at the start of `bytes` and the size of its frame, once that is whole.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], limit: usize) -> io::Result<Option<(T, usize)>> {
    let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > limit {
        return Err(ErrorKind::InvalidData.into());
    }
    let Some(body) = rest.get(..length) else { return Ok(None) };
    Ok(Some((postcard::from_bytes(body).map_err(|_| ErrorKind::InvalidData)?, 4 + length)))
}
