//! The supervisor's end of the stream.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, BorrowedFd},
};

use crate::{
    frames::{self, Decoder},
    messages::{Codec, Request, Response},
};

/// Standard input and output, without the standard library's buffers, which `poll` cannot see into.
pub struct Link {
    input: File,
    output: File,
    decoder: Decoder,
}

impl Link {
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            input: io::stdin().as_fd().try_clone_to_owned()?.into(),
            output: io::stdout().as_fd().try_clone_to_owned()?.into(),
            decoder: Decoder::default(),
        })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    /// Reads what is waiting. Once the worker is gone this fails, which ends the sandbox.
    pub fn fill(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match self.input.read(buffer)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => {
                self.decoder.push(&buffer[..count]);
                Ok(())
            }
        }
    }

    /// The next request, if all of it has been read.
    pub fn request(&mut self) -> io::Result<Option<Request>> {
        self.decoder.pop()?.map(|message| Request::take(&mut &message[..])).transpose()
    }

    pub fn send(&mut self, response: &Response) -> io::Result<()> {
        let mut message = Vec::new();
        response.put(&mut message);
        self.output.write_all(&frames::encode(&message))
    }

    pub fn heartbeat(&mut self) -> io::Result<()> {
        self.output.write_all(&frames::HEARTBEAT)
    }
}
