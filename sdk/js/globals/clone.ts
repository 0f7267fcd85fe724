import "core-js/actual/structured-clone.js";
