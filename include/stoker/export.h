#pragma once

/// Marks what the shared library exports.
#define STOKER_API __attribute__((visibility("default")))
