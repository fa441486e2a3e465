// The report: it draws the last snapshot, and offers the others.
/* global symtrailAsyncView */
"use strict";

(function () {
  const records = document.querySelectorAll('script[type="application/json"]');
  const snapshots = Array.from(records, (record) => JSON.parse(record.textContent));
  const choice = document.getElementById("snapshots");
  const draw = () => {
    const snapshot = snapshots[choice.selectedIndex] || { roots: [], findings: [] };
    symtrailAsyncView(document.getElementById("tree"), snapshot, {});
  };

  snapshots.forEach((each, index) => choice.add(new Option(`${index + 1}: ${each.heading}`)));
  choice.selectedIndex = snapshots.length - 1;
  choice.hidden = snapshots.length < 2;
  choice.addEventListener("change", draw);
  draw();
})();
