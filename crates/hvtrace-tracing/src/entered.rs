//! The spans whose entry this thread has logged, and whose exit it therefore owes.

use std::cell::RefCell;

/// A layer's number, and a span's id.
type Key = (u64, u64);

thread_local! {
    /// Innermost last. While the thread exits it is gone, and spans are then not logged.
    static ENTERED: RefCell<Vec<(Key, &'static str)>> = const { RefCell::new(Vec::new()) };
}

/// Notes an entry. If it returns false, the exit could not be matched.
pub fn push(key: Key, name: &'static str) -> bool {
    ENTERED.try_with(|entered| entered.borrow_mut().push((key, name))).is_ok()
}

/// Forgets the span and those that its layer has entered since, and gives `exit` the id and name of
/// each, innermost first. Returns those others, outermost first.
pub fn unwind(key: Key, mut exit: impl FnMut(u64, &'static str)) -> Vec<u64> {
    let mut inner = Vec::new();
    let _ = ENTERED.try_with(|entered| {
        let mut entered = entered.borrow_mut();
        let Some(outermost) = entered.iter().rposition(|it| it.0 == key) else { return };
        for index in (outermost..entered.len()).rev() {
            let ((layer, span), name) = entered[index];
            if layer == key.0 {
                entered.remove(index);
                exit(span, name);
                inner.extend((index > outermost).then_some(span));
            }
        }
    });
    inner.reverse();
    inner
}
