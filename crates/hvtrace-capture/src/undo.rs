//! Puts the machine back as it was, however a recording ends.

/// An action that runs when this is dropped, also while a panic unwinds.
#[must_use = "dropping it runs the action"]
pub struct Undo(Option<Box<dyn FnOnce() + Send + Sync>>);

impl Undo {
    /// Keeps `action` for later.
    pub fn new(action: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
