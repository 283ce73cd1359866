//! Works on each request, may pass it on, and replies with one more than it got.
//! Arguments: the work in microseconds, the next server's id or 0, and the number of requests after
//! which it ends without replying, or 0.

#![no_std]
#![no_main]

use guests::process::kernel_call;
use hvtrace_arm::CallError;
use hypervisor_abi::call;

guests::main!(main, process);

fn main(start: guests::Start) {
    let [work, next, last, _] = start.arguments;
    assert_eq!(kernel_call(call::REPLY, [0; 3]), Err(CallError::Denied), "nobody has asked");
    for number in 1.. {
        let mut word = kernel_call(call::RECEIVE, [0; 3]).expect("a request");
        if number == last {
            return;
        }
        guests::work_for(work);
        if next != 0 {
            word = kernel_call(call::SEND, [next, word, 0]).expect("a reply");
        }
        kernel_call(call::REPLY, [word + 1, 0, 0]).expect("a client");
    }
}
