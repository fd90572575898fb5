//! What the libraries of functions share: reading arguments, and declaring types and functions.

use std::{any::Any, cmp::Ordering, fmt::Debug};

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelList, CelString, Type},
        value::{CowVal, FromVal, StaticVal, Val},
    },
};

pub type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
pub type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
pub type Declared = Result<(), DeclarationError>;

pub fn function(env: &mut Env, name: &str, types: &[&Type], body: Function) -> Declared {
    env.add_overload(name, &format!("{name}{types:?}"), owned(types), body)
}

/// The body's first argument is the receiver.
pub fn method(env: &mut Env, of: &Type, name: &str, types: &[&Type], body: Function) -> Declared {
    env.add_member_overload(
        name,
        &format!("{of:?}.{name}{types:?}"),
        of.to_owned(),
        owned(types),
        body,
    )
}

fn owned(types: &[&Type]) -> Vec<Type> {
    types.iter().map(|&each| each.to_owned()).collect()
}

pub fn argument<'a, 'v, T: FromVal<'a, 'v>>(
    arguments: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a T, ExecutionError> {
    any(arguments, index)?.downcast_ref().ok_or(ExecutionError::MissingArgumentOrTarget)
}

pub fn any<'a, 'v>(
    arguments: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a (dyn Val + 'v), ExecutionError> {
    arguments.get(index).map(AsRef::as_ref).ok_or(ExecutionError::MissingArgumentOrTarget)
}

pub fn text<'a>(arguments: &'a [CowVal<'_, '_>], index: usize) -> Result<&'a str, ExecutionError> {
    Ok(argument::<CelString>(arguments, index)?.inner())
}

pub fn last<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)
}

pub fn boolean<'b, 'v>(value: bool) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

pub fn integer<'b, 'v>(value: i64) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}

pub fn list<'v>(items: impl Iterator<Item = Box<dyn Val + 'v>>) -> CelList<'v> {
    items.collect::<Vec<_>>().into()
}

/// A type that Kubernetes adds to CEL. Its values compare through methods, not with `<`.
pub trait Ranked: Clone + Debug + Send + Sync + 'static {
    fn cel_type() -> &'static Type;
    fn rank(&self, other: &Self) -> Ordering;
}

#[derive(Clone, Debug)]
pub struct Opaque<T>(pub T);

impl<T: Ranked> StaticVal for Opaque<T> {}

impl<T: Ranked> Val for Opaque<T> {
    fn get_type(&self) -> &Type {
        T::cel_type()
    }

    fn cel_type() -> &'static Type {
        T::cel_type()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.0.rank(&other.0).is_eq())
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

pub fn comparisons<T: Ranked>(env: &mut Env) -> Declared {
    fn rank<T: Ranked>(pair: &[CowVal]) -> Result<Ordering, ExecutionError> {
        Ok(argument::<Opaque<T>>(pair, 0)?.0.rank(&argument::<Opaque<T>>(pair, 1)?.0))
    }
    let own = T::cel_type();
    method(env, own, "compareTo", &[own], |pair| integer(rank::<T>(&pair)? as i64))?;
    method(env, own, "isGreaterThan", &[own], |pair| boolean(rank::<T>(&pair)?.is_gt()))?;
    method(env, own, "isLessThan", &[own], |pair| boolean(rank::<T>(&pair)?.is_lt()))
}
