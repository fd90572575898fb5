//! Makes room for a response's head that is larger than usual, on a route whose `proxy-buffer-size`
//! allows that. The memory is charged only once such a head comes, so other responses pay nothing.

use lodesman_http::{Malformed, http1::HeadReader};

use crate::{budgets::Resource, request::RequestContext, upstream::failure::Cause};

/// A head is held as it was read, as it was parsed, and as it is sent on.
const COPIES: usize = 3;

/// Doubles the reader's limit, as far as the route and the memory budget allow. `context` is `None`
/// if no client waits for the response.
#[cold]
pub(crate) fn make_room(
    reader: &mut HeadReader,
    context: Option<&RequestContext>,
) -> Result<(), Cause> {
    let allowed = context.and_then(RequestContext::policy).map_or(0, |it| it.sending.head_limit);
    let (before, after) = (reader.response_limit(), allowed.min(2 * reader.response_limit()));
    let Some(context) = context.filter(|_| after > before) else {
        return Err(Malformed::EndlessHead.into());
    };
    let new = || Box::new(context.client.worker.shared.budgets.claim(context.charged_backend()));
    let mut claim = context.large_heads.take().unwrap_or_else(new);
    // The room up to the usual limit has not been charged yet.
    let charged = if reader.is_widened() { before } else { 0 };
    let grown = claim.grow(Resource::Memory, COPIES * (after - charged));
    context.large_heads.set(Some(claim));
    grown.map_err(Cause::Client)?;
    reader.widen(after);
    Ok(())
}
