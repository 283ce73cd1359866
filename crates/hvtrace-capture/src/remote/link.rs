//! A session on a wire: the greeting, encryption if there is a key, and typed messages.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::{HandshakeState, TransportState};

use super::key::{Key, random};
use super::wire::{Fault, Kind, MAX_PAYLOAD, Wire};

const VERSION: u8 = 1;
const NOISE: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
/// Version, whether there is a key, and a number that the answer repeats.
const GREETING: usize = 10;
/// The most bytes in one message: a frame, less its tag and the cipher's.
pub(super) const MAX_DATA: usize = MAX_PAYLOAD - 1 - 16;

/// The first byte of a message.
const DATA: u8 = 0;
const JSON: u8 = 1;
const JSON_PART: u8 = 2;

/// What arrived.
pub(super) enum Received<'a, T> {
    Nothing,
    Data(&'a [u8]),
    Message(T),
}

/// A wire, and the session that the last greeting began on it.
pub(super) struct Link {
    pub wire: Wire,
    cipher: Option<TransportState>,
    plain: Vec<u8>,
    sealed: Vec<u8>,
    json: Vec<u8>,
    /// The longest message accepted.
    json_limit: usize,
}

fn handshake(key: &Key, greeting: &[u8], initiator: bool) -> Result<HandshakeState, snow::Error> {
    let builder = snow::Builder::new(NOISE.parse()?).prologue(greeting)?.psk(0, &key.0)?;
    if initiator { builder.build_initiator() } else { builder.build_responder() }
}

fn append_handshake(state: &mut HandshakeState, out: &mut Vec<u8>) -> Result<(), snow::Error> {
    let mut message = [0; 128];
    let length = state.write_message(&[], &mut message)?;
    out.extend(&message[..length]);
    Ok(())
}

impl From<snow::Error> for Fault {
    fn from(error: snow::Error) -> Self {
        Self::Invalid(match error {
            snow::Error::Decrypt => "the key is wrong, or a message was altered".into(),
            other => format!("the encrypted channel failed: {other}"),
        })
    }
}

fn refusal(reason: &[u8]) -> Fault {
    Fault::Refused(String::from_utf8_lossy(reason).into_owned())
}

impl Link {
    pub fn new(wire: Wire) -> Self {
        let (plain, sealed) = (vec![0; MAX_PAYLOAD], vec![0; MAX_PAYLOAD]);
        Self { wire, cipher: None, plain, sealed, json: Vec::new(), json_limit: 0 }
    }

    /// Greets an agent, and waits up to `limit` for its answer.
    pub fn connect(&mut self, key: Option<&Key>, limit: Duration) -> Result<(), Fault> {
        let wire = &mut self.wire;
        let mut hello = vec![VERSION, key.is_some().into()];
        hello.extend(random::<8>().map_err(|error| Fault::Invalid(error.to_string()))?);
        let mut noise = key.map(|key| handshake(key, &hello, true)).transpose()?;
        noise.iter_mut().try_for_each(|noise| append_handshake(noise, &mut hello))?;
        wire.send(Kind::Hello, &hello)?;
        wire.hunting = true;
        let deadline = Instant::now() + limit;
        loop {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(Fault::Silent)?;
            match wire.receive(left)? {
                Some((Kind::Refusal, reason)) => return Err(refusal(reason)),
                Some((Kind::Welcome, answer)) if answer.starts_with(&hello[..GREETING]) => {
                    if let Some(noise) = &mut noise {
                        noise.read_message(&answer[GREETING..], &mut [])?;
                    }
                    return self.begin(noise, 64 << 20);
                }
                // On a serial line, an earlier session may still be talking.
                _ => {}
            }
        }
    }

    /// Waits up to `limit` for a client's greeting, and answers it.
    pub fn accept(&mut self, key: Option<&Key>, limit: Duration) -> Result<(), Fault> {
        let wire = &mut self.wire;
        let invalid = |reason: &str| Err(Fault::Invalid(reason.into()));
        let hello = loop {
            let hunting = wire.hunting;
            match wire.receive(limit)?.ok_or(Fault::Silent)? {
                (Kind::Hello, hello) if hello.len() >= GREETING => break hello,
                _ if hunting => {}
                _ => return Err(Fault::Garbage),
            }
        };
        let (greeting, offer) = hello.split_at(GREETING);
        if greeting[0] != VERSION {
            return invalid(&format!("it speaks version {VERSION} of the protocol: use one build"));
        }
        let mut welcome = greeting.to_vec();
        let noise = match (key, greeting[1] != 0) {
            (None, false) => None,
            (None, true) => return invalid("it has no key: give it one, or leave out --key"),
            (Some(_), false) => return invalid("it needs a key: give --key FILE"),
            (Some(key), true) => {
                let mut noise = handshake(key, greeting, false)?;
                noise.read_message(offer, &mut [])?;
                append_handshake(&mut noise, &mut welcome)?;
                Some(noise)
            }
        };
        wire.send(Kind::Welcome, &welcome)?;
        self.begin(noise, 1 << 20)
    }

    fn begin(&mut self, noise: Option<HandshakeState>, json_limit: usize) -> Result<(), Fault> {
        self.cipher = noise.map(HandshakeState::into_transport_mode).transpose()?;
        (self.wire.hunting, self.json_limit) = (false, json_limit);
        self.json.clear();
        Ok(())
    }

    /// Sends up to [`MAX_DATA`] bytes of a stream.
    pub fn send_data(&mut self, data: &[u8]) -> Result<(), Fault> {
        self.send_tagged(DATA, data)
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        let json =
            serde_json::to_vec(message).map_err(|cause| Fault::Invalid(cause.to_string()))?;
        let mut parts = json.chunks(MAX_DATA).peekable();
        while let Some(part) = parts.next() {
            self.send_tagged(if parts.peek().is_some() { JSON_PART } else { JSON }, part)?;
        }
        Ok(())
    }

    fn send_tagged(&mut self, tag: u8, bytes: &[u8]) -> Result<(), Fault> {
        let plain = &mut self.plain[..=bytes.len()];
        plain[0] = tag;
        plain[1..].copy_from_slice(bytes);
        let Some(cipher) = &mut self.cipher else { return self.wire.send(Kind::Message, plain) };
        let length = cipher.write_message(plain, &mut self.sealed)?;
        self.wire.send(Kind::Message, &self.sealed[..length])
    }

    /// Waits up to `limit` for one frame.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        limit: Duration,
    ) -> Result<Received<'_, T>, Fault> {
        let frame = match self.wire.receive(limit)? {
            None => return Ok(Received::Nothing),
            Some((Kind::Message, frame)) => frame,
            Some((Kind::Refusal, reason)) => return Err(refusal(reason)),
            Some((Kind::Hello | Kind::Welcome, _)) => return Err(Fault::Restarted),
        };
        let plain = match &mut self.cipher {
            Some(cipher) => {
                cipher.read_message(frame, &mut self.plain).map(|n| &self.plain[..n])?
            }
            None => frame,
        };
        match plain.split_first() {
            Some((&DATA, data)) => Ok(Received::Data(data)),
            Some((&tag @ (JSON | JSON_PART), part)) => {
                self.json.extend_from_slice(part);
                if self.json.len() > self.json_limit {
                    let limit = self.json_limit;
                    return Err(Fault::Invalid(format!("a message is over {limit} bytes")));
                } else if tag == JSON_PART {
                    return Ok(Received::Nothing);
                }
                let message = serde_json::from_slice(&std::mem::take(&mut self.json));
                let unknown = |cause| Fault::Invalid(format!("a message makes no sense: {cause}"));
                message.map(Received::Message).map_err(unknown)
            }
            _ => Err(Fault::Garbage),
        }
    }
}
