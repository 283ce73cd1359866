//! Asks a server now and then, and checks that each reply is to its own request.
//! Arguments: the server's id, the pause in microseconds, and the number of requests.

#![no_std]
#![no_main]

use guests::process::{kernel_call, sleep};
use hypervisor_abi::call;

guests::main!(main, process);

fn main(start: guests::Start) {
    let [server, pause, count, _] = start.arguments;
    let mut hops = 0;
    for number in 0..count {
        sleep(pause);
        let request = start.number << 32 | number << 8;
        match kernel_call(call::SEND, [server, request, 0]) {
            Ok(reply) => {
                hops += reply.checked_sub(request).filter(|&it| it < 256).expect("our own")
            }
            Err(_) => return guests::println!("no server after {number} replies"),
        }
    }
    guests::println!("{count} replies, {hops} hops");
}
