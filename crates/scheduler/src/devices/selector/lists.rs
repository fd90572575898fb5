//! The functions on lists that Kubernetes has and the `cel` crate lacks.

use std::cmp::Ordering;

use cel::{
    Env, ExecutionError,
    common::{
        types::{CelList, CelOptional, DYN_TYPE, LIST_TYPE},
        value::{CowVal, Val},
    },
};

use super::functions::{
    Answer, Arguments, Declared, any, argument, boolean, function, integer, list, method,
};

pub fn declare(env: &mut Env) -> Declared {
    method(env, &LIST_TYPE, "min", &[], |call| extreme("min", &call, Ordering::Less))?;
    method(env, &LIST_TYPE, "max", &[], |call| extreme("max", &call, Ordering::Greater))?;
    method(env, &LIST_TYPE, "sum", &[], sum)?;
    method(env, &LIST_TYPE, "isSorted", &[], is_sorted)?;
    method(env, &LIST_TYPE, "indexOf", &[&DYN_TYPE], |call| {
        let wanted = any(&call, 1)?;
        index(items(&call)?.iter().position(|item| item.equals(wanted)))
    })?;
    method(env, &LIST_TYPE, "lastIndexOf", &[&DYN_TYPE], |call| {
        let wanted = any(&call, 1)?;
        index(items(&call)?.iter().rposition(|item| item.equals(wanted)))
    })?;
    method(env, &LIST_TYPE, "first", &[], |call| optional(items(&call)?.first().cloned()))?;
    method(env, &LIST_TYPE, "last", &[], |call| optional(items(&call)?.last().cloned()))?;
    method(env, &LIST_TYPE, "unwrapOpt", &[], unwrap)?;
    function(env, "optional.unwrap", &[&LIST_TYPE], unwrap)?;
    // One selector serves both for an attribute that is a list and for one that is a single value.
    method(env, &DYN_TYPE, "includes", &[&DYN_TYPE], |call| {
        let wanted = any(&call, 1)?;
        boolean(match items(&call) {
            Ok(items) => items.iter().any(|item| item.equals(wanted)),
            Err(_) => any(&call, 0)?.equals(wanted),
        })
    })
}

fn items<'a, 'v>(call: &'a [CowVal<'_, 'v>]) -> Result<&'a [Box<dyn Val + 'v>], ExecutionError> {
    Ok(argument::<CelList>(call, 0)?.inner())
}

fn index<'b, 'v>(found: Option<usize>) -> Answer<'b, 'v> {
    integer(found.map_or(-1, |index| index as i64))
}

fn optional<'b, 'v>(item: Option<Box<dyn Val + 'v>>) -> Answer<'b, 'v> {
    Ok(CowVal::owned(item.map_or_else(CelOptional::none, CelOptional::of)))
}

fn compare(name: &str, one: &dyn Val, other: &dyn Val) -> Result<Ordering, ExecutionError> {
    let refusal = || ExecutionError::function_error(name, "the items cannot be compared");
    one.as_comparer().ok_or_else(refusal)?.compare(other)
}

fn extreme<'b, 'v>(name: &str, call: &[CowVal<'_, 'v>], side: Ordering) -> Answer<'b, 'v> {
    let empty = || ExecutionError::function_error(name, "the list is empty");
    let (mut best, rest) = items(call)?.split_first().ok_or_else(empty)?;
    for item in rest {
        if compare(name, item.as_ref(), best.as_ref())? == side {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn is_sorted<'b, 'v>(call: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let items = items(&call)?;
    for (one, next) in items.iter().zip(items.iter().skip(1)) {
        if compare("isSorted", one.as_ref(), next.as_ref())?.is_gt() {
            return boolean(false);
        }
    }
    boolean(true)
}

fn sum<'b, 'v>(call: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let Some((first, rest)) = items(&call)?.split_first() else { return integer(0) };
    // Strings and lists can be added too, but only numbers can be multiplied.
    let refusal = || ExecutionError::function_error("sum", "the items are not numbers");
    first.as_multiplier().ok_or_else(refusal)?;
    let mut total = first.clone();
    for item in rest {
        let next = total.as_adder().ok_or_else(refusal)?.add(item.as_ref())?.into_owned();
        total = next;
    }
    Ok(CowVal::Owned(total))
}

fn unwrap<'b, 'v>(call: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let refusal = || ExecutionError::function_error("unwrap", "the items are not optionals");
    let optionals = items(&call)?.iter().map(|item| item.downcast_ref::<CelOptional>());
    let optionals = optionals.collect::<Option<Vec<_>>>().ok_or_else(refusal)?;
    let values = optionals.into_iter().filter_map(CelOptional::inner);
    Ok(CowVal::owned(list(values.map(|value| value.clone_as_boxed()))))
}
