"""The judge: asking models about rubrics, having people review it, and measuring it against them."""
