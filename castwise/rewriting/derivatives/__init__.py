"""What forward and reverse mode share: the slopes, and which values a derivative passes through."""
