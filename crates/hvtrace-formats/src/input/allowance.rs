//! What a file may ask of its reader, for its size on the disk. `docs/limits.md` states the rules.

/// Any value lifts these limits.
const OVERRIDE: &str = "HVTRACE_UNLIMITED";

/// The limits of a file of this many stored bytes.
#[derive(Clone, Copy)]
pub(crate) struct Allowance(pub u64);

impl Allowance {
    /// LZ4 cannot pack more tightly than this, and traces seldom pass 30.
    pub const RATIO: u64 = 256;

    /// The bytes that it may unpack to in all. They cost time.
    pub fn unpacked(self) -> u64 {
        self.scaled(32 << 20, Self::RATIO)
    }

    /// The bytes that may be needed at once. They cost memory.
    pub fn at_once(self) -> u64 {
        self.scaled(8 << 20, 32)
    }

    /// The bytes that one decoded batch of every track may take together.
    pub fn decoded(self) -> u64 {
        self.scaled(64 << 20, 96)
    }

    fn scaled(self, floor: u64, ratio: u64) -> u64 {
        match std::env::var_os(OVERRIDE) {
            Some(_) => u64::MAX,
            None => self.0.saturating_mul(ratio).saturating_add(floor),
        }
    }

    /// The message for a file that is over any of these.
    pub fn refusal(self) -> String {
        format!(
            "it unpacks to far more than a file of {} bytes should; if you trust it, set {OVERRIDE}=1",
            self.0
        )
    }
}
