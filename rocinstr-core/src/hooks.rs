//! How a lower module calls higher ones, which it must not import: they register with it.

use std::sync::OnceLock;

/// Any number of registrants. Reading takes no lock, and one load if there are none.
pub struct Hooks<T: 'static>(OnceLock<(T, &'static Self)>);

impl<T> Hooks<T> {
    /// An empty list.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Adds a registrant after the others, for the rest of the process.
    pub fn add(&self, hook: T) {
        let (mut link, mut last) = ((hook, &*Box::leak(Box::new(Self::new()))), self);
        while let Err(refused) = last.0.set(link) {
            (link, last) = (refused, last.0.wait().1);
        }
    }

    /// Calls `call` with each registrant, in the order they came.
    #[inline]
    pub fn each(&self, mut call: impl FnMut(&T)) {
        let mut list = self;
        while let Some((hook, rest)) = list.0.get() {
            call(hook);
            list = rest;
        }
    }
}

/// A job that only one registrant can have, such as deciding where a packet goes.
pub struct Role<T: 'static>(OnceLock<&'static T>);

impl<T> Role<T> {
    /// A role that nobody has yet.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Gives the role to a static. Giving it to the same one again does nothing.
    ///
    /// # Panics
    /// If another has it. That is a mistake in rocinstr, which `recorder::guard` reports.
    pub fn give_to(&self, holder: &'static T) {
        let is_same = std::ptr::eq(*self.0.get_or_init(|| holder), holder);
        assert!(is_same, "there can be only one {}", std::any::type_name::<T>());
    }

    /// Whoever has it.
    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        self.0.get().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_registrant_is_called_in_order() {
        let (hooks, mut called) = (Hooks::new(), Vec::new());
        (1..=3).for_each(|number| hooks.add(number));
        hooks.each(|number| called.push(*number));
        assert_eq!(called, [1, 2, 3]);
    }

    #[test]
    #[should_panic = "there can be only one u8"]
    fn a_second_holder_of_a_role_is_refused_aloud() {
        static HOLDERS: [u8; 2] = [0, 1];
        let role = Role::new();
        [0, 0, 1].into_iter().for_each(|index| role.give_to(&HOLDERS[index]));
    }
}
