//! The search on one node: first fit, going back on a pick when what follows cannot be served.

use lodesman_objects::Node;
use smallvec::SmallVec;

use super::{
    needs::{MOST_PER_CLAIM, MOST_PER_POD, Need, too_many_for_a_pod},
    picks::{Obstacle, Picks},
    pruning::Survey,
};
use crate::devices::inventory::Place;

/// Whether the rest could be served. If not, the picks are as they were before.
type Found = Result<bool, String>;

pub(super) struct Search<'a> {
    pub picks: Picks<'a>,
    pub steps_left: usize,
    pub has_given_up: bool,
    node: &'a Node,
    /// The devices within the node's reach.
    places: &'a [Place],
    /// The devices that each need for `All` stands for.
    wholes: Vec<(&'a Need, Vec<Place>)>,
    survey: Option<Survey>,
}

impl<'a> Search<'a> {
    pub fn new(picks: Picks<'a>, node: &'a Node, places: &'a [Place], steps: usize) -> Self {
        Self {
            picks,
            steps_left: steps,
            has_given_up: false,
            node,
            places,
            wholes: Vec::new(),
            survey: None,
        }
    }

    pub fn run(&mut self) -> Found {
        if self.picks.needs.wants_all {
            self.list_wholes()?;
        }
        self.serve(0)
    }

    fn list_wholes(&mut self) -> Result<(), String> {
        let needs = self.picks.needs;
        for need in needs.all().filter(|need| need.asked.count.is_none()) {
            if let Some(flaw) = self.picks.catalog.flaws(self.node).next() {
                return Err(format!("{}: asks for all devices, but {flaw}", need.title()));
            }
            let mut whole = Vec::new();
            for &place in self.places {
                if self.passes(need, place, self.picks.check_suitability(need, place))? {
                    whole.push(place);
                }
            }
            self.wholes.push((need, whole));
        }
        needs.check_sizes(|need| self.size(need))
    }

    fn whole(&self, need: &Need) -> &[Place] {
        let found = self.wholes.iter().find(|(known, _)| std::ptr::eq(*known, need));
        found.map_or(&[], |(_, whole)| whole)
    }

    fn size(&self, need: &Need) -> usize {
        need.asked.count.unwrap_or_else(|| self.whole(need).len())
    }

    /// Serves this request and all later ones.
    fn serve(&mut self, request: usize) -> Found {
        let Some(alternatives) = self.picks.needs.requests.get(request) else { return Ok(true) };
        for need in alternatives {
            let size = self.size(need);
            if size > MOST_PER_CLAIM - self.picks.count_for_claim(need.claim) {
                continue;
            }
            if self.picks.list.len() + size > MOST_PER_POD {
                return Err(too_many_for_a_pod());
            }
            self.step(1)?;
            let is_served = match need.asked.count {
                Some(count) => {
                    self.has_enough(need, 0, count)? && self.take(request, need, 0, count)?
                }
                None => self.take_all(request, need)?,
            };
            if is_served || self.is_hopeless() {
                return Ok(is_served);
            }
        }
        Ok(false)
    }

    /// Picks `left` more devices from the position `from` on, and serves the later requests. Picks
    /// only go forward, so each set of devices is tried in one order.
    fn take(&mut self, request: usize, need: &'a Need, from: usize, left: usize) -> Found {
        if left == 0 {
            return self.serve(request + 1);
        }
        let mut failed_groups = SmallVec::<[usize; 4]>::new();
        for (position, &place) in self.places.iter().enumerate().skip(from) {
            if !self.can_pick(need, place)?
                || self.group(position).is_some_and(|group| failed_groups.contains(&group))
            {
                continue;
            }
            self.picks.list.push((need, place));
            if self.take(request, need, position + 1, left - 1)? {
                return Ok(true);
            }
            self.picks.list.pop();
            self.note_dead_end();
            if self.is_hopeless() || !self.has_enough(need, position + 1, left)? {
                break;
            }
            failed_groups.extend(self.group(position));
        }
        Ok(false)
    }

    fn take_all(&mut self, request: usize, need: &'a Need) -> Found {
        let (before, whole) = (self.picks.list.len(), self.whole(need).to_vec());
        for &place in &whole {
            self.step(self.picks.effort(place))?;
            match self.picks.check(need, place) {
                Ok(()) => self.picks.list.push((need, place)),
                Err(Obstacle::Constraint(_)) => {
                    return Err(format!(
                        "{}: asks for all devices, but {} breaks a constraint of the claim",
                        need.title(),
                        self.picks.catalog.entries[place].path()
                    ));
                }
                Err(_) => break,
            }
        }
        if !whole.is_empty() && self.picks.list.len() == before + whole.len() {
            if self.serve(request + 1)? {
                return Ok(true);
            }
            self.note_dead_end();
        }
        self.picks.list.truncate(before);
        Ok(false)
    }

    /// Whether `count` devices could each be the next pick. It looks no further than the search
    /// would, so it meets no selector error that the search would not.
    fn has_enough(&mut self, need: &'a Need, from: usize, count: usize) -> Found {
        if count <= 1 {
            return Ok(true);
        }
        let mut found = 0;
        for &place in &self.places[from..] {
            found += usize::from(self.can_pick(need, place)?);
            if found == count {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn can_pick(&mut self, need: &'a Need, place: Place) -> Found {
        self.step(self.picks.effort(place))?;
        self.passes(need, place, self.picks.check(need, place))
    }

    #[inline]
    fn passes(&self, need: &Need, place: Place, check: Result<(), Obstacle>) -> Found {
        match check {
            Err(Obstacle::BrokenSelector(index)) => {
                Err(self.picks.selector_failure(need, place, index))
            }
            check => Ok(check.is_ok()),
        }
    }

    /// The way to the first dead end is free, since it is one pass over the devices for each need.
    #[inline]
    fn step(&mut self, steps: usize) -> Result<(), String> {
        if self.survey.is_some() {
            self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(|| {
                self.has_given_up = true;
                format!(
                    "the search for devices gave up on node {}: the pod's claims allow too many \
                     combinations, so narrow their selectors or ask for fewer devices",
                    self.node.key.name
                )
            })?;
        }
        Ok(())
    }

    fn note_dead_end(&mut self) {
        let nothing = Picks::new(self.picks.catalog, self.picks.needs);
        self.survey.get_or_insert_with(|| Survey::new(&nothing, self.places));
    }

    fn is_hopeless(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.is_hopeless)
    }

    /// A device that is already picked is no longer like the others of its group.
    fn group(&self, position: usize) -> Option<usize> {
        let survey = self.survey.as_ref()?;
        (!self.picks.has(self.places[position])).then(|| survey.groups[position])
    }
}
