//! Values with names: enums as parameters, and picking a value.

use super::{Scenario, Sim};

/// A type whose few values each have a name, for the command line and for seed files. [`named!`](crate::named) declares
/// an enum that has this trait.
///
/// `Option<T>` has it too, with `none` before `T`'s own values.
pub trait Named: Copy + PartialEq {
    /// Every value with its name, the default first.
    fn named() -> impl Iterator<Item = (&'static str, Self)>;

    /// The value's name.
    ///
    /// # Panics
    /// If [`named`](Named::named) leaves it out.
    fn name(self) -> &'static str {
        Self::named().find(|(_, value)| *value == self).expect("`Named::named` lists every value").0
    }

    /// The value that has this name.
    fn from_name(name: &str) -> Option<Self> {
        Self::named().find(|(known, _)| *known == name).map(|(_, value)| value)
    }
}

impl<T: Named> Named for Option<T> {
    fn named() -> impl Iterator<Item = (&'static str, Self)> {
        [("none", None)].into_iter().chain(T::named().map(|(name, value)| (name, Some(value))))
    }
}

/// Declares an enum whose variants have names. It gets [`Named`], `Clone`, `Copy`, `Debug`, `PartialEq` and `Eq`.
///
/// ```
/// rerace::named! {
///     enum Flaw {
///         NoLock = "no-lock",
///         NoSync = "no-sync",
///     }
/// }
///
/// let scenario = rerace::Scenario::blocking("store", |sim| {
///     let flaw: Option<Flaw> = sim.param_as("flaw"); // `None` unless `--set flaw=` names one
/// })
/// .param_of::<Option<Flaw>>("flaw");
/// ```
#[macro_export]
macro_rules! named {
    ($(#[$outer:meta])* $visibility:vis enum $type:ident {
        $($(#[$inner:meta])* $variant:ident = $name:literal),+ $(,)?
    }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $type {
            $($(#[$inner])* $variant),+
        }

        impl ::rerace::Named for $type {
            fn named() -> impl ::core::iter::Iterator<Item = (&'static str, Self)> {
                [$(($name, Self::$variant)),+].into_iter()
            }
        }
    };
}

impl Scenario {
    /// Declares a [parameter](Scenario::param) whose values are those of `T`. The body reads it with [`Sim::param_as`].
    #[must_use]
    pub fn param_of<T: Named>(self, key: &str) -> Scenario {
        self.param(key, T::named().map(|(name, _)| name))
    }
}

impl Sim {
    /// The value of a parameter that [`Scenario::param_of`] declared.
    ///
    /// # Panics
    /// If the scenario does not declare it, or its value is not one of `T`'s.
    #[track_caller]
    pub fn param_as<T: Named>(&self, key: &str) -> T {
        let name = self.param(key);
        let Some(value) = T::from_name(name) else {
            panic!("the parameter {key:?} is {name:?}, which names no value of {}", std::any::type_name::<T>())
        };
        value
    }

    /// One of the values, [picked](Sim::pick) by its name. The default one is the first.
    ///
    /// # Panics
    /// If there are none.
    #[track_caller]
    pub fn pick_value<T: Clone>(&self, label: &str, values: &[(impl AsRef<str>, T)]) -> T {
        let names: Vec<&str> = values.iter().map(|(name, _)| name.as_ref()).collect();
        values[self.pick(label, &names)].1.clone()
    }
}
