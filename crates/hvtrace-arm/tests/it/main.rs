mod boot;
mod interface;
mod pmu;
mod sampler;
