//! A session on a wire: the greeting, encryption if there is a key, and typed messages.
//!
//! Anyone on the way can forge a frame. So once a key has been agreed, only what the cipher vouches
//! for has any effect: other frames are passed over, and a refusal is encrypted too.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::{HandshakeState, TransportState};

use super::error::Fault;
use super::key::{Key, random};
use super::wire::{Kind, MAX_PAYLOAD, Wire};

const VERSION: u8 = 1;
const NOISE: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
/// A greeting is the version, whether there is a key, and a number that the answer repeats.
const GREETING_BYTES: usize = 10;
/// The most bytes in one message: a frame, less its tag and the cipher's.
pub(super) const MAX_DATA: usize = MAX_PAYLOAD - 1 - 16;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_REASON_BYTES: usize = 1024;

/// The first byte of a message.
mod tag {
    pub const DATA: u8 = 0;
    pub const JSON: u8 = 1;
    /// JSON that the next message continues.
    pub const JSON_PART: u8 = 2;
    pub const REFUSAL: u8 = 3;
}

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
    /// On a serial line a greeting begins a new session at any time, if it is made with this key.
    line_key: Option<Key>,
    /// When the last frame came that was not passed over.
    last_genuine: Instant,
    plain: Vec<u8>,
    sealed: Vec<u8>,
    /// The parts of a message so far, and the most that is accepted.
    json: Vec<u8>,
    json_limit: usize,
}

impl Link {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            cipher: None,
            line_key: None,
            last_genuine: Instant::now(),
            plain: vec![0; MAX_PAYLOAD],
            sealed: vec![0; MAX_PAYLOAD],
            json: Vec::new(),
            json_limit: 0,
        }
    }

    /// Greets an agent, and waits up to `limit` for its answer.
    pub fn connect(&mut self, key: Option<&Key>, limit: Duration) -> Result<(), Fault> {
        let mut hello = vec![VERSION, key.is_some().into()];
        hello.extend(random::<8>()?);
        let mut noise = None;
        if let Some(key) = key {
            let mut handshake = noise_builder(key, &hello)?.build_initiator()?;
            append_handshake(&mut handshake, &mut hello)?;
            noise = Some(handshake);
        }
        self.wire.send(Kind::Hello, &hello)?;
        self.wire.skips_noise = true;
        let greeting = &hello[..GREETING_BYTES];
        let deadline = Instant::now() + limit;
        loop {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(Fault::Silent)?;
            match self.wire.receive(left)? {
                Some((Kind::Refusal, reason)) => return Err(refusal(reason)),
                Some((Kind::Welcome, answer)) if answer.starts_with(greeting) => {
                    if let Some(handshake) = &mut noise {
                        handshake.read_message(&answer[GREETING_BYTES..], &mut [])?;
                    }
                    return self.begin(noise, MAX_REPLY_BYTES);
                }
                // On a serial line, an earlier session may still be talking.
                _ => {}
            }
        }
    }

    /// Waits up to `limit` for a client's greeting, and answers it. A greeting can be replayed, so
    /// the client has shown that it has the key only with its first message.
    pub fn accept(&mut self, key: Option<&Key>, limit: Duration) -> Result<(), Fault> {
        let is_line = self.wire.skips_noise;
        self.cipher = None;
        self.line_key = key.filter(|_| is_line).cloned();
        let hello = loop {
            match self.wire.receive(limit)?.ok_or(Fault::Silent)? {
                (Kind::Hello, hello) if hello.len() >= GREETING_BYTES => break hello,
                _ if is_line => {}
                _ => return Err(Fault::Garbage),
            }
        };
        let mut noise = check_hello(hello, key)?;
        let mut welcome = hello[..GREETING_BYTES].to_vec();
        if let Some(handshake) = &mut noise {
            append_handshake(handshake, &mut welcome)?;
        }
        self.wire.send(Kind::Welcome, &welcome)?;
        self.begin(noise, MAX_REQUEST_BYTES)
    }

    fn begin(&mut self, noise: Option<HandshakeState>, json_limit: usize) -> Result<(), Fault> {
        self.cipher = noise.map(HandshakeState::into_transport_mode).transpose()?;
        self.wire.skips_noise = false;
        self.last_genuine = self.wire.last_heard;
        self.json_limit = json_limit;
        self.json.clear();
        Ok(())
    }

    /// Takes no larger messages than an agent does, until the next greeting.
    pub fn distrust(&mut self) {
        self.json_limit = MAX_REQUEST_BYTES;
    }

    /// Sends up to [`MAX_DATA`] bytes of a stream.
    pub fn send_data(&mut self, data: &[u8]) -> Result<(), Fault> {
        self.send_tagged(tag::DATA, data)
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        let json = serde_json::to_vec(message).map_err(Fault::BadMessage)?;
        let mut parts = json.chunks(MAX_DATA).peekable();
        while let Some(part) = parts.next() {
            let tag = if parts.peek().is_some() { tag::JSON_PART } else { tag::JSON };
            self.send_tagged(tag, part)?;
        }
        Ok(())
    }

    /// Tells the other side why it is refused, if it still listens.
    pub fn refuse(&mut self, reason: &str) {
        let reason = &reason.as_bytes()[..reason.len().min(MAX_REASON_BYTES)];
        let _ = match self.cipher {
            Some(_) => self.send_tagged(tag::REFUSAL, reason),
            None => self.wire.send(Kind::Refusal, reason),
        };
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
        let Some(length) = self.receive_plain(limit)? else { return Ok(Received::Nothing) };
        match self.plain[..length].split_first() {
            Some((&tag::DATA, data)) => Ok(Received::Data(data)),
            Some((&tag::REFUSAL, reason)) => Err(refusal(reason)),
            Some((&tag @ (tag::JSON | tag::JSON_PART), part)) => {
                self.json.extend_from_slice(part);
                if self.json.len() > self.json_limit {
                    return Err(Fault::MessageTooLong(self.json_limit));
                }
                if tag == tag::JSON_PART {
                    return Ok(Received::Nothing);
                }
                let message = serde_json::from_slice(&std::mem::take(&mut self.json));
                message.map(Received::Message).map_err(Fault::BadMessage)
            }
            _ => Err(Fault::Garbage),
        }
    }

    /// Puts the next message into `self.plain`, and returns its length.
    fn receive_plain(&mut self, limit: Duration) -> Result<Option<usize>, Fault> {
        let Some((kind, frame)) = self.wire.receive(limit)? else { return Ok(None) };
        let length = match (kind, &mut self.cipher) {
            (Kind::Message, Some(cipher)) => cipher.read_message(frame, &mut self.plain)?,
            (Kind::Message, None) => {
                self.plain[..frame.len()].copy_from_slice(frame);
                frame.len()
            }
            (Kind::Refusal, None) => return Err(refusal(frame)),
            (Kind::Hello | Kind::Welcome, None) => return Err(Fault::Restarted),
            (Kind::Hello, Some(_)) if is_made_with(self.line_key.as_ref(), frame) => {
                return Err(Fault::Restarted);
            }
            (Kind::Hello | Kind::Welcome | Kind::Refusal, Some(_)) => {
                // Nor is it a sign that the other side lives.
                self.wire.last_heard = self.last_genuine;
                return Ok(None);
            }
        };
        self.last_genuine = self.wire.last_heard;
        Ok(Some(length))
    }
}

/// Checks a client's hello against the agent's key. With a key, returns the handshake so far.
fn check_hello(hello: &[u8], key: Option<&Key>) -> Result<Option<HandshakeState>, Fault> {
    let (greeting, offer) = hello.split_at_checked(GREETING_BYTES).ok_or(Fault::Garbage)?;
    if greeting[0] != VERSION {
        return Err(Fault::OtherVersion(VERSION));
    }
    let client_has_key = greeting[1] != 0;
    match (key, client_has_key) {
        (None, false) => Ok(None),
        (None, true) => Err(Fault::KeyUnexpected),
        (Some(_), false) => Err(Fault::KeyMissing),
        (Some(key), true) => {
            let mut handshake = noise_builder(key, greeting)?.build_responder()?;
            handshake.read_message(offer, &mut [])?;
            Ok(Some(handshake))
        }
    }
}

fn is_made_with(key: Option<&Key>, hello: &[u8]) -> bool {
    key.is_some() && check_hello(hello, key).is_ok()
}

fn noise_builder<'a>(key: &'a Key, greeting: &'a [u8]) -> Result<snow::Builder<'a>, snow::Error> {
    snow::Builder::new(NOISE.parse()?).prologue(greeting)?.psk(0, &key.0)
}

fn append_handshake(state: &mut HandshakeState, out: &mut Vec<u8>) -> Result<(), snow::Error> {
    let mut message = [0; 128];
    let length = state.write_message(&[], &mut message)?;
    out.extend(&message[..length]);
    Ok(())
}

fn refusal(reason: &[u8]) -> Fault {
    Fault::Refused(String::from_utf8_lossy(reason).into_owned())
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);
    const KEY: Key = Key([7; 32]);

    /// A client and an agent that have agreed on [`KEY`].
    fn session(is_line: bool) -> (Link, Link) {
        let (near, far) = UnixStream::pair().unwrap();
        let mut client = Link::new(Wire::duplex(near, LONG).unwrap());
        let mut agent = Link::new(Wire::duplex(far, LONG).unwrap());
        agent.wire.skips_noise = is_line;
        std::thread::scope(|scope| {
            scope.spawn(|| agent.accept(Some(&KEY), LONG).unwrap());
            client.connect(Some(&KEY), LONG).unwrap();
        });
        (client, agent)
    }

    fn assert_passes_over_plain_frames(from: &mut Link, to: &mut Link) {
        let last_heard = to.wire.last_heard;
        for kind in [Kind::Refusal, Kind::Hello, Kind::Welcome] {
            from.wire.send(kind, b"\x01\x00anything").unwrap();
            assert!(matches!(to.receive::<u8>(LONG), Ok(Received::Nothing)), "{kind:?}");
        }
        assert_eq!(to.wire.last_heard, last_heard);
        from.send(&5).unwrap();
        assert!(matches!(to.receive(LONG), Ok(Received::Message(5))));
    }

    #[test]
    fn with_a_key_plain_frames_have_no_effect_after_the_handshake() {
        for is_line in [false, true] {
            let (mut client, mut agent) = session(is_line);
            assert_passes_over_plain_frames(&mut agent, &mut client);
            assert_passes_over_plain_frames(&mut client, &mut agent);
            agent.refuse("enough");
            let refusal = client.receive::<u8>(LONG);
            assert!(matches!(refusal, Err(Fault::Refused(reason)) if reason == "enough"));
        }
    }

    #[test]
    fn on_a_line_only_a_greeting_with_the_key_begins_a_new_session() {
        let (mut client, mut agent) = session(true);
        assert!(client.connect(Some(&Key([8; 32])), Duration::ZERO).is_err());
        assert!(matches!(agent.receive::<u8>(LONG), Ok(Received::Nothing)));
        assert!(client.connect(Some(&KEY), Duration::ZERO).is_err());
        assert!(matches!(agent.receive::<u8>(LONG), Err(Fault::Restarted)));
    }
}
