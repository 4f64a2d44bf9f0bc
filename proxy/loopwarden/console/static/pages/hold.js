// Where a link to a hold leads: its run's page, with the card on top.

import { get } from "../api.js";
import * as run from "./run.js";

export const title = "Hold";
export const section = "home";
export const view = run.view;

export const load = async ({ id }) => run.load({ id: (await get(`holds/${id}`)).run });
