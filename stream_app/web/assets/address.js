// What the user has chosen or typed is kept in the address, so that it survives Back and a reload.

import { parameters } from "./server.js";

export const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (fields) => `#${parameters(fields)}`;

/** Changes the address, and adds no step to the history. A null takes its field out. */
export const remember = (changes) => history.replaceState(null, "", linkTo({ ...address(), ...changes }));
