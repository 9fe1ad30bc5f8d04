"""What the HTML reports share: the page layout and the plots."""
