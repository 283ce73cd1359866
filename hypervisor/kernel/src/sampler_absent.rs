//! What a production or test build has in place of `sampler.rs`.

use crate::{cpu::Cpu, vcpu::Vcpu};

pub struct Sampler;

impl Sampler {
    pub fn new() -> Self {
        Self
    }
}

pub fn update(cpu: &mut Cpu, _: bool) {
    let Sampler = cpu.sampler;
}

pub fn sample(_: &mut Cpu, _: Option<&Vcpu>) {}
