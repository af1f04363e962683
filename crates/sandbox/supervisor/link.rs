//! The supervisor's end of the stream.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use crate::{
    frames::{self, Decoder},
    messages::{Codec, Request, Response},
    socket::Socket,
};

pub struct Link {
    transport: Transport,
    decoder: Decoder,
}

enum Transport {
    /// Standard input and output, without the standard library's buffers, which `poll` cannot see into.
    Streams {
        input: File,
        output: File,
    },
    Socket(Socket),
}

impl Link {
    pub fn over_streams() -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let output = io::stdout().as_fd().try_clone_to_owned()?.into();
        Ok(Self { transport: Transport::Streams { input, output }, decoder: Decoder::default() })
    }

    pub fn over_socket(name: &str) -> io::Result<Self> {
        Ok(Self { transport: Transport::Socket(Socket::listen(name)?), decoder: Decoder::default() })
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        match &self.transport {
            Transport::Streams { input, .. } => vec![input.as_fd()],
            Transport::Socket(socket) => socket.fds(),
        }
    }

    /// The time within which [`Self::fill`] must be called even if nothing comes.
    pub fn patience(&self) -> Option<Duration> {
        match &self.transport {
            Transport::Streams { .. } => None,
            Transport::Socket(socket) => socket.patience(),
        }
    }

    /// Reads from those of its [descriptors](Self::fds) that are ready. Once the worker is gone this fails, which ends the sandbox.
    pub fn fill(&mut self, ready: &[bool], buffer: &mut [u8]) -> io::Result<()> {
        match &mut self.transport {
            Transport::Socket(socket) => socket.fill(ready, buffer, &mut self.decoder),
            Transport::Streams { .. } if !ready[0] => Ok(()),
            Transport::Streams { input, .. } => match input.read(buffer)? {
                0 => Err(io::ErrorKind::UnexpectedEof.into()),
                count => {
                    self.decoder.push(&buffer[..count]);
                    Ok(())
                }
            },
        }
    }

    /// The next request, if all of it has been read.
    pub fn request(&mut self) -> io::Result<Option<Request>> {
        let Some(message) = self.decoder.pop()? else { return Ok(None) };
        if let Transport::Socket(socket) = &mut self.transport {
            socket.requests += 1;
        }
        Request::take(&mut &message[..]).map(Some)
    }

    pub fn send(&mut self, response: &Response) -> io::Result<()> {
        let mut message = Vec::new();
        response.put(&mut message);
        match &mut self.transport {
            Transport::Streams { output, .. } => output.write_all(&frames::encode(&message))?,
            Transport::Socket(socket) => socket.respond(frames::encode(&message)),
        }
        Ok(())
    }

    pub fn heartbeat(&mut self) -> io::Result<()> {
        match &mut self.transport {
            Transport::Streams { output, .. } => output.write_all(&frames::HEARTBEAT)?,
            Transport::Socket(socket) => socket.write(&frames::HEARTBEAT),
        }
        Ok(())
    }
}
