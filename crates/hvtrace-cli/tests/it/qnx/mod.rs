//! QNX recordings: real ones, and the synthetic sample.

mod corpus;
