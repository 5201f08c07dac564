#pragma once

#include <gmock/gmock.h>

#include "stoker/error.h"

/// Expects `statement` to throw an Error whose message has `text` in it.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              ::testing::ThrowsMessage<::stoker::Error>(::testing::HasSubstr(text)))
