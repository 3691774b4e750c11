// A group's name. What is typed is kept however the user goes on; only Escape drops it.

import { groupWithId, merge, rename } from "../data/groups.js";
import { clashOf, faultOf } from "../data/names.js";
import { address, amend } from "../ui/address.js";
import { choose } from "../ui/dialog.js";
import { focusSoon, h, isEnter } from "../ui/dom.js";
import { say } from "../ui/messages.js";
import { tidy } from "../ui/words.js";

export class NameField {
  #typed = null;

  constructor(id) {
    this.id = id;
  }

  draw(group) {
    const name = tidy(this.#typed ?? group.name);
    const field = h("input", {
      id: "name",
      key: this.id,
      type: "text",
      placeholder: group.guess ? `${group.guess}?` : "What is this?",
      "aria-label": "Name of the group",
      autocomplete: "off",
      value: this.#typed ?? group.name,
      onfocus: ({ target }) => target.select(),
      oninput: ({ target }) => { this.#typed = target.value; },
      onblur: () => this.commit(),
      onkeydown: (event) => {
        if (event.key === "Escape" && !event.isComposing) this.#typed = null;
        else if (!isEnter(event)) return;
        event.preventDefault();
        event.target.blur();
      },
    });
    return { field, clash: faultOf(name) ?? clashOf(name, group)?.explanation };
  }

  async commit(typed = this.#typed) {
    this.#typed = null;
    if (typed === null) return;
    const group = groupWithId(this.id);
    if (!group) return say(`Not saved: “${typed}”, because its group is gone`, { isError: true });
    const name = tidy(typed);
    const fault = faultOf(name);
    const clash = fault ? { explanation: fault } : clashOf(name, group);
    if (!clash) return rename(group, name);
    const settle = await choose({
      title: `Name this group “${name}”?`,
      body: h("p", {}, clash.explanation),
      options: () => [...waysOut(group, clash), { label: "Choose another name", value: () => this.#resume(typed) }],
    });
    settle?.();
  }

  #resume(typed) {
    this.#typed = typed;
    focusSoon("#name");
  }
}

function waysOut(group, { other, spelling }) {
  if (!spelling) return [];
  const share = () => rename(group, spelling);
  if (!other) return [{ label: `Join the class “${spelling}”`, value: share }];
  const join = () => {
    merge(group, other, spelling);
    if (address.view === "groups") amend({ group: other.id });
  };
  return [
    { label: "Join the two groups", value: join },
    { label: `Keep them apart, both as “${spelling}”`, value: share },
  ];
}
