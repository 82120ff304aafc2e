// The one state that every view is drawn from.
//
// Whatever waits for a reply holds on to the object that it is to fill: the visit, the gallery, an
// attempt or a loading. Signing out, or choosing another gallery or face, puts a new object in
// its place. A late reply then fills one that is no longer drawn.

/** Returns the state of one person's visit, from signing in to signing out. */
function newVisit() {
  return {
    secret: null,
    ended: new AbortController(),
    signIn: { typed: "", refusal: "" },
    session: null,
    grants: [], // What both the token and the gateway may do.
    health: null,
    galleries: null,
    gallery: newGallery(null),
    screen: null,
    camera: null,
    file: null,
    work: new Set(),
    notice: null,
    question: null,
    creation: null,
  };
}

/** Returns the state of all screens for the gallery of this name. */
export function newGallery(name) {
  return {
    name,
    form: { mode: "enrol", typed: "", picked: null, ...safeOptions() },
    attempt: null, // The request whose face is in the viewer.
    unanswered: null, // An enrolment that may or may not have been stored.
    history: [],
    recalled: null,
    search: "",
    subjects: null,
    record: null,
    locks: null,
    review: null,
    filter: { subject: "", token: "", action: "", since: "", until: "" },
    events: null,
    details: null,
    edits: {},
  };
}

/** Returns an enrolment's options as they start. A `unique` of null follows the gallery. */
export function safeOptions() {
  return { mustMatch: true, unique: null, replace: false };
}

export let state = newVisit();

export function startAfresh() {
  state.ended.abort();
  state = newVisit();
  changed();
}

/** Says that the page must be drawn again. */
export function changed() {
  dispatchEvent(new Event("statechange"));
}

/** Returns the settings of the chosen gallery, if it exists and the token has a role on it. */
export function chosenGallery() {
  return state.galleries?.value?.find(({ name }) => name === state.gallery.name);
}

/** Says whether any of these roles is held on the chosen gallery. */
export function may(...roles) {
  return state.grants.some(({ role, gallery }) =>
    [...roles, "administer"].includes(role) && [null, state.gallery.name].includes(gallery));
}

export function isSearchable(gallery) {
  return gallery.calibrated || gallery.identify_threshold !== null;
}
