//! A client of version 1 of the agent's protocol. It shares no code with the agent: its frames
//! follow `docs/reference/remote.md`, and its requests are the lines of `samples/agent/requests-1.jsonl`.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::sample;
use crate::live::Site;

const HELLO: u8 = 1;
const WELCOME: u8 = 2;
const MESSAGE: u8 = 4;

struct Client {
    agent: Child,
    stream: Vec<u8>,
}

impl Client {
    fn send(&mut self, kind: u8, payload: &[u8]) {
        let header = [&b"HVA"[..], &[kind], &(payload.len() as u32).to_le_bytes()].concat();
        let sum = crc32fast::hash(&[&header, payload].concat()).to_le_bytes();
        self.agent
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&[&header, &sum[..], payload].concat())
            .unwrap();
    }

    fn receive(&mut self) -> (u8, Vec<u8>) {
        let (input, mut header) = (self.agent.stdout.as_mut().unwrap(), [0; 12]);
        input.read_exact(&mut header).unwrap();
        let [start, length, sum] = header.as_chunks().0 else { unreachable!() };
        let mut payload = vec![0; u32::from_le_bytes(*length) as usize];
        input.read_exact(&mut payload).unwrap();
        assert_eq!(*sum, crc32fast::hash(&[&header[..8], &payload].concat()).to_le_bytes());
        assert_eq!(&start[..3], b"HVA");
        (start[3], payload)
    }

    fn say(&mut self, request: &Value) {
        self.send(MESSAGE, format!("\x01{request}").as_bytes());
    }

    /// The next reply that is not progress. On the way it takes the stream, and asks for its end.
    fn reply(&mut self) -> Value {
        loop {
            let (kind, payload) = self.receive();
            assert_eq!(kind, MESSAGE, "{}", String::from_utf8_lossy(&payload));
            if let [0, data @ ..] = &payload[..] {
                self.stream.extend(data);
            } else if let reply = serde_json::from_slice::<Value>(&payload[1..]).unwrap()
                && reply.get("progress").is_none()
            {
                return reply;
            }
            self.say(&json!({ "received": { "offset": self.stream.len(), "stop": true } }));
        }
    }
}

#[test]
fn a_client_of_version_1_lists_and_records() {
    let site = Site::new();
    let _producer = site.flood("overwrite", 8, "events=500 pause=after");
    let requests = std::fs::read_to_string(sample("agent/requests-1.jsonl")).unwrap();
    let requests = Vec::from_iter(requests.lines().map(|it| it.parse::<Value>().unwrap()));
    let [list, record, done, fetch, resume] = &requests[..] else { panic!("{requests:?}") };
    let mut agent = site.command("agent --stdio --timeout 2m");
    let agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut client = Client { agent, stream: Vec::new() };

    let hello = b"\x01\x00anything";
    client.send(HELLO, hello);
    assert_eq!(client.receive(), (WELCOME, hello.to_vec()));
    client.say(list);
    let provider = &client.reply()["providers"][0];
    assert_eq!((&provider["name"], &provider["mask"]), (&json!("flood"), &json!(1)), "{provider}");

    client.say(record);
    assert_eq!(client.reply()["started"]["token"].as_array().map(Vec::len), Some(16));
    let ended = &client.reply()["ended"];
    assert_eq!((&ended["events"], &ended["lost"]), (&json!(500), &json!(0)), "{ended}");
    client.say(done);
    std::fs::write(site.path("sent.hvt"), &client.stream).unwrap();
    assert_eq!(site.check("sent.hvt").read, 500);

    // Understood, though this agent has no such file or job.
    for request in [fetch, resume] {
        client.say(request);
        assert!(client.reply()["refused"].is_string());
    }
    drop(client.agent.stdin.take());
    assert!(client.agent.wait().unwrap().success());
}
