// What the engine, compiled once, calls in a program, compiled for each family.
#pragma once
#include "cpu/simd.h"

// A tile's points. Rows of `values` and `mixes` take the place of neurons; a panel is a group.
struct TilePoints {
  int groups, width;
  Panels values, mixes;
};

// A layer's pre-activations, with the activation's value in channel 0. A sine's cosines follow
// them, a panel a group.
using Stash = Panels;

struct TermCode {
  int channels, mixes, residuals, columns, constants;
  // Fills the input features' channels and the mixes.
  void (*prepare)(const TilePoints&, Panels features);
  void (*activate)(const TilePoints&, Stash, Panels out);
  // out = the cotangent of the pre-activations, where factor * `cotangent` is the activations'.
  void (*activate_adjoint)(const TilePoints&, Stash, real factor, Panels cotangent, Panels out);
  void (*residual)(const TilePoints&, Panels outputs, Panels residuals);
  void (*residual_adjoint)(const TilePoints&, Panels outputs, Panels seeds, Panels out);
};
